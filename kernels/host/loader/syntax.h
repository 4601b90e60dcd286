// A module of PTX as it was written. Its names point into the text.
#pragma once

#include <deque>
#include <unordered_map>

#include "../core/decoder.h"

namespace ptx {

struct Routine;

struct Declaration {
  enum Kind { registers, variable, label, label_list, function };

  Kind kind = variable;
  Name name = {};
  Space space = Space::generic;
  const Type* type = nullptr;
  u32 elements = 1;  // 4 for .v4
  u32 range = 0;     // 9 for %r<9>
  u64 bytes = 0;
  u32 alignment = 1;
  bool is_extern = false;
  std::vector<Term> values = {};  // an initialiser, flattened; or a list's labels
  Routine* routine = nullptr;

  // Set by the loader: the first register's number, an address, or a label's or function's number.
  u64 place = 0;
  bool is_placed = false;
  bool is_in_frame = false;  // `place` counts from the function's part of the stack
};

struct Scope {
  const Scope* parent;
  std::unordered_map<Name, Declaration*> names = {}, ranges = {};

  // `number` becomes 5 for %r5 of %r<9>.
  Declaration* find(Name name, u32* number = nullptr) const;
};

struct Statement {
  std::vector<Name> words;  // the opcode and its modifiers; none for a label
  std::vector<Term> operands;
  Term guard;  // a name, if there is one
  const Scope* scope;
  Declaration* label;
  int source_line;

  std::string opcode() const;
};

struct Routine {
  bool is_kernel = false, is_defined = false;
  std::vector<Declaration*> results, parameters, declarations;
  std::vector<Statement> statements;
  Dim3 required_cluster = {0, 0, 0};
};

struct Module {
  explicit Module(Name text);

  int architecture = 0;
  Scope globals = {nullptr};
  std::vector<SourceLine> source_lines;
  std::vector<std::string> files;

  std::deque<Declaration> declarations;
  std::deque<Scope> scopes;
  std::deque<Routine> routines;
};

}  // namespace ptx
