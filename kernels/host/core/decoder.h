// How a family of instructions turns a statement of PTX into instructions that run.
#pragma once

#include <initializer_list>

#include "program.h"
#include "types.h"

namespace ptx {

// An operand as it was written.
struct Term {
  enum Kind { name, integer, single, real, vector, address, list, pair };  // {a, b}  [a, b]  (a, b)  a|b

  Kind kind = integer;
  Name symbol = {}, component = {};  // %tid and x
  u64 value = 0;                     // a number's bits, or what is added to a name
  bool is_negated = false;           // !p
  bool is_generic = false;           // generic(variable), in an initialiser
  u64 byte_mask = 0;                 // 0xff00(variable), in an initialiser
  std::vector<Term> items = {};
};

using Operands = std::vector<Operand>;
using Names = std::initializer_list<Name>;
class FunctionBuilder;
struct Statement;

// A statement is `not_supported` if any of its modifiers is left untaken.
class Decoder {
 public:
  Decoder(FunctionBuilder& builder, const Statement& statement, size_t opcode_words);

  Name opcode() const;  // the first word
  bool has(Name modifier) const;
  bool take(Name modifier);
  int take_one_of(Names modifiers);  // which of them, or -1
  void ignore(Names prefixes);       // takes every modifier that starts with one of these
  Name take_prefixed(Name prefix);   // the first that starts so, whole; or ""
  const Type& take_type();           // the leftmost
  const Type* next_type() const;     // without taking it
  bool has_type() const { return next_type(); }
  Space take_space();                                                 // the leftmost, or generic
  int take_vector();                                                  // 4 for .v4, or 1
  [[noreturn]] void unsupported(const std::string& what = "") const;  // by default, the instruction

  int architecture() const;  // 90 for sm_90a
  int count() const;         // of operands
  const Term& operator[](int index) const;
  bool is_constant(const Term& term) const { return term.kind == Term::integer; }
  int register_bits(const Term& term) const;  // as declared: 1 for a predicate, 0 for what is no register

  // These have 8 bytes a lane if the type has 64 bits, and else 4, whatever the width of the register.
  Operand read(const Term& term, const Type& type);
  Operand write(const Term& term, const Type& type);
  Operand read(int index, const Type& type) { return read((*this)[index], type); }
  Operand write(int index, const Type& type) { return write((*this)[index], type); }
  // The items of {a, b}, or a lone operand.
  Operands read_vector(const Term& term, const Type& type);
  Operands write_vector(const Term& term, const Type& type);
  // [a + 4], or the first item of [a, {x, y}].
  Operand address(const Term& term, Space space);
  Operand constant(u64 bits, const Type& type);
  Operand temporary(const Type& type);  // to write, and then to read through `as_read`

  // `detail` is copied, and the handler finds it in Instruction::detail.
  void emit(Handler handler, Operands operands) { emit_with(handler, std::move(operands), nullptr); }
  template <class Detail>
  void emit(Handler handler, Operands operands, Detail detail) {
    emit_with(handler, std::move(operands),
              keep(new Detail(std::move(detail)), [](const void* kept) { delete static_cast<const Detail*>(kept); }));
  }
  void emit_copy(Operand to, Operand from);
  // Emits a handler whose first operand is a new temporary, and returns that to be read.
  Operand compute(Handler handler, const Type& type, Operands sources);

  FunctionBuilder& builder() { return builder_; }
  void finish();

 private:
  const void* keep(const void* detail, void (*destroy)(const void*));
  void emit_with(Handler handler, Operands operands, const void* detail);
  Operand read_name(const Term& term, const Type& type);
  std::vector<Term> elements(const Term& term) const;

  struct Widening {
    Operand to, from;
    bool is_signed;
  };

  FunctionBuilder& builder_;
  const Statement& statement_;
  std::vector<Name> modifiers_;
  std::vector<Widening> widenings_;
};

inline Operand as_read(Operand operand) {
  operand.is_written = false;
  return operand;
}

inline Operand as_written(Operand operand) {
  operand.is_written = true;
  return operand;
}

Operands operator+(Operands first, const Operands& second);

// A file registers its opcodes by defining one of these. The longest match wins: "cp.async.bulk" over "cp.async".
struct Family {
  struct Opcode {
    Name name;
    void (*decode)(Decoder&);
    enum Types { any, integers, floats } types = any;  // by its first type, where two families share an opcode
  };
  Family(std::initializer_list<Opcode> opcodes);
};

}  // namespace ptx
