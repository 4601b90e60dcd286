#include "../core/machine.h"
#include "builder.h"

namespace ptx {
namespace {

using Decoders = std::array<void (*)(Decoder&), 2>;  // for other types, and for floats

std::unordered_map<Name, Decoders>& decoders() {
  static std::unordered_map<Name, Decoders> by_opcode;
  return by_opcode;
}

void copy(Warp& warp, const Instruction& in, Mask lanes) { warp.set_lanes(in[0], warp.values<u8>(in[1]), lanes); }

void negate(Warp& warp, const Instruction& in, Mask lanes) { warp.set_predicate(in[0], ~warp.predicate(in[1]), lanes); }

template <class To, class From>
void resize(Warp& warp, const Instruction& in, Mask lanes) {
  alignas(32) To resized[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) resized[lane] = warp.values<From>(in[1])[lane];
  warp.set_lanes(in[0], resized, lanes);
}

void add_offset(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) warp.set(in[0], lane, warp.get(in[1], lane) + warp.get(in[2], lane));
}

void flip_bits(Warp& warp, const Instruction& in, Mask lanes) {
  alignas(32) u64 flipped[kLanes];
  for (int word = 0; word < in[0].lane_bytes * kLanes / 8; ++word)
    flipped[word] = warp.values<u64>(in[1])[word] ^ warp.values<u64>(in[2])[word];
  warp.set_lanes(in[0], flipped, lanes);
}

template <bool is_dynamic>
void shared_address(Warp& warp, const Instruction& in, Mask lanes) {
  const u32 start = warp.block.shared_base() + (is_dynamic ? warp.launch.program.dynamic_shared : 0);
  warp.set_all(in[0], u32(start + warp.get(in[1], 0)), lanes);
}

int lane_bytes_of(const Type& type) { return type.kind == Type::predicate ? 0 : type.bits >= 64 ? 8 : 4; }

}  // namespace

Operands operator+(Operands first, const Operands& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Family::Family(std::initializer_list<Opcode> opcodes) {
  for (const Opcode& opcode : opcodes) {
    if (opcode.types != Opcode::floats) decoders()[opcode.name][0] = opcode.decode;
    if (opcode.types != Opcode::integers) decoders()[opcode.name][1] = opcode.decode;
  }
}

void decode(FunctionBuilder& builder, const Statement& statement) {
  builder.statement = &statement;
  const Name opcode =
      builder.loader.program.origins.emplace_back(Origin{statement.opcode(), statement.source_line}).opcode;
  size_t words = statement.words.size();
  for (Name prefix = opcode; words; prefix = prefix.substr(0, prefix.rfind('.')), --words) {
    if (const auto found = decoders().find(prefix); found != decoders().end()) {
      Decoder decoder(builder, statement, words);
      const auto decode_it = found->second[decoder.has_type() && decoder.next_type()->is_float()];
      if (!decode_it) decoder.unsupported();
      decode_it(decoder);
      return decoder.finish();
    }
  }
  Decoder(builder, statement, 1).unsupported();
}

Decoder::Decoder(FunctionBuilder& builder, const Statement& statement, size_t opcode_words)
    : builder_(builder), statement_(statement),
      modifiers_(statement.words.begin() + opcode_words, statement.words.end()) {}

void Decoder::finish() {
  if (!modifiers_.empty()) unsupported();
  for (const Widening& widening : widenings_)
    emit(widening.is_signed ? resize<s64, s32> : resize<u64, u32>, {widening.to, as_read(widening.from)});
}

void Decoder::unsupported(const std::string& what) const {
  throw Unsupported{(what.empty() ? "the instruction " + statement_.opcode() : what) + " at " +
                    builder_.loader.program.describe(statement_.source_line)};
}

Name Decoder::opcode() const { return statement_.words[0]; }

bool Decoder::has(Name wanted) const {
  for (Name modifier : modifiers_)
    if (modifier == wanted) return true;
  return false;
}

bool Decoder::take(Name modifier) { return take_one_of({modifier}) == 0; }

int Decoder::take_one_of(Names wanted) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier)
    for (const Name& name : wanted)
      if (name == *modifier) return modifiers_.erase(modifier), &name - wanted.begin();
  return -1;
}

Name Decoder::take_prefixed(Name prefix) {
  for (const Name modifier : modifiers_)
    if (modifier.starts_with(prefix)) return take(modifier), modifier;
  return "";
}

void Decoder::ignore(Names prefixes) {
  for (Name prefix : prefixes)
    while (!take_prefixed(prefix).empty()) {}
}

const Type* Decoder::next_type() const {
  for (Name modifier : modifiers_)
    if (const Type* type = find_type(modifier)) return type;
  return nullptr;
}

const Type& Decoder::take_type() {
  const Type* type = next_type();
  if (!type) unsupported();
  take(type->name);
  return *type;
}

Space Decoder::take_space() {
  using enum Space;
  const Space spaces[] = {generic, global, local, constant, shared, shared, shared, param, param, param};
  return spaces[1 + take_one_of({"global", "local", "const", "shared", "shared::cta", "shared::cluster", "param",
                                 "param::entry", "param::func"})];
}

int Decoder::take_vector() { return 1 << (1 + take_one_of({"v2", "v4", "v8"})); }

int Decoder::architecture() const { return builder_.loader.program.architecture; }

int Decoder::count() const { return statement_.operands.size(); }

const Term& Decoder::operator[](int index) const {
  if (index >= count()) unsupported();
  return statement_.operands[index];
}

int Decoder::register_bits(const Term& term) const {
  u32 number;
  const Declaration* declaration = term.kind == Term::name ? statement_.scope->find(term.symbol, &number) : nullptr;
  return declaration && declaration->kind == Declaration::registers ? declaration->type->bits : 0;
}

Operand Decoder::constant(u64 bits, const Type& type) { return builder_.loader.constant(bits, lane_bytes_of(type)); }

Operand Decoder::temporary(const Type& type) {
  builder_.registers.push_back({.lane_bytes = u8(lane_bytes_of(type)), .is_temporary = true});
  return as_written(builder_.use(builder_.registers.size() - 1));
}

Operand Decoder::compute(Handler handler, const Type& type, Operands sources) {
  const Operand result = temporary(type);
  emit(handler, Operands{result} + sources);
  return as_read(result);
}

Operand Decoder::read(const Term& term, const Type& type) {
  if (term.kind == Term::vector && term.items.size() == 1) return read(term.items[0], type);
  if (term.kind > Term::real) unsupported();
  if (term.is_negated && type.is_float()) {
    Term plain = term;
    plain.is_negated = false;
    const u64 signs = 1ull << (type.bits - 1) | 1ull << (type.element_bits() - 1);
    return compute(flip_bits, type, {read(plain, type), constant(signs, type)});
  }
  if (term.kind != Term::name) return constant(literal_bits(term, type), type);
  const int number = builder_.register_number(term, *statement_.scope);
  if (number < 0) return read_name(term, type);

  Operand operand = builder_.use(number);
  if ((operand.lane_bytes == 0) != (type.kind == Type::predicate)) unsupported();
  if (term.is_negated && !operand.lane_bytes) return compute(negate, kPred, {operand});
  if (operand.lane_bytes != lane_bytes_of(type))
    operand = compute(operand.lane_bytes == 8 ? resize<u32, u64> : resize<u64, u32>, type, {operand});
  return term.value ? compute(add_offset, type, {operand, constant(term.value, type)}) : operand;
}

// A special register, or the address of a variable or a function.
Operand Decoder::read_name(const Term& term, const Type& type) {
  Declaration* declaration = statement_.scope->find(term.symbol);
  if (!declaration) {
    const Operand value = temporary(type);
    decode_special_register(*this, term, value);
    return as_read(value);
  }
  if (declaration->is_in_frame) {
    const Operand offset = constant(declaration->place + term.value, type);
    return builder_.routine.is_kernel ? offset : compute(add_offset, type, {kStackBase, offset});
  }
  const u64 address = builder_.loader.address_of(*declaration) + term.value;
  if (declaration->space != Space::shared) return constant(address, type);
  return compute(declaration->is_extern ? shared_address<true> : shared_address<false>, type,
                 {constant(address, kB32)});
}

Operand Decoder::write(const Term& term, const Type& type) {
  if (term.kind == Term::vector && term.items.size() == 1) return write(term.items[0], type);
  if (term.symbol == "_") return temporary(type);
  const int number = builder_.register_number(term, *statement_.scope);
  if (number < 0) unsupported();
  const Operand operand = as_written(builder_.use(number));
  if (operand.lane_bytes == lane_bytes_of(type)) return operand;
  if (operand.lane_bytes != 8 || type.kind == Type::predicate) unsupported();
  widenings_.push_back({operand, temporary(type), type.is_signed()});
  return widenings_.back().from;
}

// A vector register, or one of 128 bits, stands for its parts.
std::vector<Term> Decoder::elements(const Term& term) const {
  if (term.kind == Term::vector) return term.items;
  u32 number;
  const Declaration* declaration = term.kind == Term::name ? statement_.scope->find(term.symbol, &number) : nullptr;
  if (!declaration || declaration->elements == 1 || !term.component.empty()) return {term};
  std::vector<Term> parts(declaration->elements, term);
  for (size_t part = 0; part < parts.size(); ++part) parts[part].component = Name("xyzw").substr(part, 1);
  return parts;
}

Operands Decoder::read_vector(const Term& term, const Type& type) {
  Operands operands;
  for (const Term& element : elements(term)) operands.push_back(read(element, type));
  return operands;
}

Operands Decoder::write_vector(const Term& term, const Type& type) {
  Operands operands;
  for (const Term& element : elements(term)) operands.push_back(write(element, type));
  return operands;
}

Operand Decoder::address(const Term& term, Space space) {
  Term base = term.kind == Term::address ? term.items[0] : term;
  const s32 offset = s64(base.value) == s32(base.value) ? std::exchange(base.value, 0) : 0;
  const int bits = register_bits(base);
  const Declaration* variable = bits || base.kind != Term::name ? nullptr : statement_.scope->find(base.symbol);
  if (variable) space = variable->is_in_frame ? Space::local : variable->space;
  const bool is_short = bits ? bits < 64 : space == Space::shared || space == Space::local;
  Operand operand = read(base, is_short ? kB32 : kB64);
  operand.offset = offset, operand.space = space;
  return operand;
}

const void* Decoder::keep(const void* detail, void (*destroy)(const void*)) {
  return builder_.loader.program.kept.emplace_back(detail, destroy).get();
}

void Decoder::emit_with(Handler handler, Operands operands, const void* detail) {
  if (!handler) unsupported();
  Step step = {.run = handler, .operands = std::move(operands), .detail = detail};
  step.origin = builder_.loader.program.origins.size() - 1;
  if (statement_.guard.kind == Term::name) {
    const int number = builder_.register_number(statement_.guard, *statement_.scope);
    if (number < 0) unsupported();
    step.guard = builder_.use(number), step.is_guard_negated = statement_.guard.is_negated;
  }
  builder_.steps.push_back(std::move(step));
}

void Decoder::emit_copy(Operand to, Operand from) {
  emit(copy, {to, from});
  builder_.steps.back().is_copy = from.kind == Operand::unplaced && to.kind == Operand::unplaced;
}

}  // namespace ptx
