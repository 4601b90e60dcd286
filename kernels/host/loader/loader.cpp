// Decodes the kernel and all that it reaches, and gives variables their memory.
#include "../core/machine.h"
#include "builder.h"

namespace ptx {
namespace {

constexpr u32 kVariableAlignment = 256;
constexpr u32 kSharedGap = 1024;     // which keeps every alignment
constexpr u32 kMostSharedGaps = 24;  // a wgmma's descriptor reaches only 256 KiB

}  // namespace

Storage::Storage(Name name, Space space, u64 bytes) : name(name), bytes(bytes) {
  const u64 padded = round_up(bytes, kVariableAlignment) + kVariableAlignment;  // so that an overrun hits no other
  data = static_cast<u8*>(aligned_alloc(kVariableAlignment, padded));
  if (!data) throw std::bad_alloc();
  memset(data, 0, bytes);
  add_region({u64(data), bytes, space});
}

Storage::~Storage() {
  remove_region(u64(data));
  free(data);
}

Program::Program(Name ptx, Name entry, const std::vector<std::string>& library_folders,
                 const std::vector<std::string>& symbols, bool spaces_shared)
    : spaces_shared(spaces_shared) {
  Module module(ptx);
  architecture = module.architecture;
  source_lines = std::move(module.source_lines);
  for (const std::string& path : module.files) {
    files.push_back({path, path.find("__nv_") == Name::npos});  // NVRTC's own headers
    for (const std::string& folder : library_folders) files.back().is_users &= !path.starts_with(folder);
  }
  Loader(module, *this).load(entry, symbols);
}

Storage* Program::variable(Name name) const {
  for (const auto& each : variables)
    if (each->name == name) return each.get();
  return nullptr;
}

std::string Program::describe(int source_line) const {
  std::vector<std::string> places;
  for (int at = source_line; at >= 0; at = source_lines[at].inlined_at) {
    const SourceLine& line = source_lines[at];
    if (line.file < files.size() && (files[line.file].is_users || (line.inlined_at < 0 && places.empty())))
      places.push_back(text("%s:%u", files[line.file].path.c_str(), line.line));
  }
  if (places.empty()) return "an unknown line";
  for (size_t caller = 1; caller < places.size(); ++caller)
    places[0] += (caller == 1 ? " (from " : ", ") + places[caller].substr(places[caller].rfind('/') + 1);
  return places[0] + (places.size() > 1 ? ")" : "");
}

void Loader::load(Name entry, const std::vector<std::string>& symbols) {
  Declaration* kernel = module.globals.find(entry);
  if (!kernel || !kernel->routine || !kernel->routine->is_kernel)
    throw Unsupported{"this PTX, which has no kernel " + std::string(entry)};
  program.required_cluster = kernel->routine->required_cluster;
  program.first_shared = shared_end_ = reserved_shared(module.architecture);
  address_of(*kernel);
  for (const std::string& symbol : symbols)
    if (Declaration* variable = module.globals.find(symbol)) address_of(*variable);

  std::vector<FunctionBuilder> bodies;
  for (size_t next = 0; next < functions_.size(); ++next) bodies.emplace_back(*this, *functions_[next]->routine);
  program.dynamic_shared = round_up(shared_end_, dynamic_alignment_);
  link(bodies);
}

u64 Loader::address_of(Declaration& declaration) {
  if (declaration.is_placed) return declaration.place;
  declaration.is_placed = true;
  if (declaration.kind == Declaration::function) {
    const auto system_call = declaration.routine->is_defined ? nullptr : find_system_call(declaration.name, program);
    program.functions.push_back({.name = std::string(declaration.name), .system_call = system_call});
    functions_.push_back(&declaration);
    return declaration.place = kFirstFunction + functions_.size() - 1;
  }
  if (declaration.space == Space::shared && declaration.is_extern) {
    dynamic_alignment_ = greater(dynamic_alignment_, declaration.alignment);
  } else if (declaration.space == Space::shared) {
    declaration.place = round_up(shared_end_, declaration.alignment);
    shared_end_ = declaration.place + declaration.bytes;
    program.shared_variables.push_back({std::string(declaration.name), u32(declaration.place), u32(declaration.bytes)});
    if (program.spaces_shared && program.shared_variables.size() <= kMostSharedGaps) shared_end_ += kSharedGap;
  } else {
    program.variables.push_back(std::make_unique<Storage>(declaration.name, declaration.space, declaration.bytes));
    declaration.place = u64(program.variables.back()->data);
    initialize(declaration, program.variables.back()->data);
  }
  return declaration.place;
}

void Loader::initialize(const Declaration& variable, u8* data) {
  for (const Term& term : variable.values) {
    u64 bits = literal_bits(term, *variable.type);
    if (term.kind == Term::name) {
      Declaration* pointee = module.globals.find(term.symbol);
      if (!pointee) throw Unsupported{"the initialiser of " + std::string(variable.name)};
      bits += address_of(*pointee);
    }
    if (term.byte_mask) bits = (bits & term.byte_mask) >> __builtin_ctzll(term.byte_mask);
    memcpy(data, &bits, lesser(variable.type->bytes(), 8));
    data += variable.type->bytes();
  }
}

Operand Loader::constant(u64 bits, int lane_bytes) {
  struct alignas(64) Values {
    u64 words[kLanes];
  };
  if (lane_bytes < 8) bits = lane_bytes ? u32(bits) * 0x1'0000'0001 : -u64(bits != 0);
  u64& address = constants_[bits];
  if (!address) {
    const auto values = std::make_shared<Values>();
    for (u64& word : values->words) word = bits;
    program.kept.push_back(values);
    address = u64(values.get());
  }
  return {.where = address, .lane_bytes = u8(lane_bytes)};
}

// Every function lays out its frame alike, as lanes at one depth may be in different functions.
void Loader::link(std::vector<FunctionBuilder>& bodies) {
  Places most;
  size_t steps = 0, operands = 0;
  for (FunctionBuilder& body : bodies) {
    order_for_reconvergence(body);
    const Places places = allocate_registers(body);
    for (int size = 0; size < 3; ++size) most.count[size] = greater(most.count[size], places.count[size]);
    steps += body.steps.size();
    for (const Step& step : body.steps) operands += step.operands.size();
  }
  const u32 narrow = round_up(kFixedRegisterBytes + most.count[0] * sizeof(Mask), 128);
  const u32 starts[] = {kFixedRegisterBytes, narrow, narrow + most.count[1] * 4 * kLanes};
  program.first_word = starts[1], program.end_of_words = starts[2];
  program.frame_bytes = starts[2] + most.count[2] * 8 * kLanes;
  const auto placed = [&](Operand operand) {
    if (operand.kind != Operand::unplaced) return operand;
    const u32 bytes = operand.lane_bytes ? operand.lane_bytes * kLanes : sizeof(Mask);
    operand.where = starts[operand.lane_bytes / 4] + operand.where * bytes;
    operand.kind = Operand::placed;
    return operand;
  };

  program.code.reserve(steps + 1);  // instructions point into both
  program.operands.reserve(operands);
  for (size_t index = 0; index < bodies.size(); ++index) {
    const FunctionBuilder& body = bodies[index];
    const Instruction* next = program.code.data() + program.code.size();
    program.functions[index].entry = body.routine.is_defined ? next : nullptr;
    program.functions[index].local_bytes = round_up(body.local_bytes, program.stack_alignment);
    std::vector<const Instruction*> targets(body.labels);
    for (const Step& step : body.steps) {
      if (step.run) ++next;
      else targets[step.label] = next;
    }
    for (const Step& step : body.steps) {
      if (!step.run) continue;
      program.code.push_back({step.run, program.operands.data() + program.operands.size(), step.detail,
                              step.label < 0 ? nullptr : targets[step.label],
                              step.is_guarded() ? s32(placed(step.guard).where) : -1,
                              step.is_guard_negated ? kAllLanes : 0, u32(step.operands.size()), step.origin});
      for (const Operand& operand : step.operands) program.operands.push_back(placed(operand));
    }
  }
}

FunctionBuilder::FunctionBuilder(Loader& loader, Routine& routine) : loader(loader), routine(routine) {
  if (!routine.is_defined) return;
  for (Declaration* result : routine.results) place(*result, kCallSlot);
  for (Declaration* parameter : routine.parameters) {
    if (!routine.is_kernel) place(*parameter, kCallSlot);
    else if (&routine == loader.kernel())
      loader.program.parameters.push_back(
          {reinterpret_cast<u8*>(loader.address_of(*parameter)), u32(parameter->bytes)});
  }
  for (Declaration* declaration : routine.declarations) place(*declaration, 1);

  fuse_multiplications(*this);
  const int last_line = routine.statements.empty() ? -1 : routine.statements.back().source_line;
  routine.statements.push_back({{"ret"}, {}, {}, &loader.module.globals, nullptr, last_line});
  for (const Statement& each : routine.statements) {
    if (each.label) steps.push_back({.label = int(each.label->place)});
    else if (!each.words.empty()) decode(*this, each);
  }
}

void FunctionBuilder::place(Declaration& declaration, u32 least_alignment) {
  if (declaration.kind == Declaration::label) {
    declaration.place = labels++;
  } else if (declaration.kind == Declaration::registers) {
    const int bits = declaration.type->bits;
    if (bits == 128) declaration.elements = 2;
    declaration.place = registers.size();
    const Register each = {u8(bits == 1 ? 0 : bits >= 64 ? 8 : 4)};
    registers.resize(registers.size() + greater(declaration.range, 1u) * declaration.elements, each);
  } else if (declaration.space == Space::local || declaration.space == Space::param) {
    declaration.is_in_frame = true;
    declaration.place = round_up(local_bytes, greater(declaration.alignment, least_alignment));
    local_bytes = declaration.place + declaration.bytes;
    if (declaration.space == Space::local)
      loader.program.local_alignment = greater(loader.program.local_alignment, declaration.alignment);
    loader.program.stack_alignment = greater(loader.program.stack_alignment, declaration.alignment);
  } else {
    loader.address_of(declaration);
  }
}

int FunctionBuilder::register_number(const Term& term, const Scope& scope) const {
  u32 number = 0;
  const Declaration* declaration = term.kind == Term::name ? scope.find(term.symbol, &number) : nullptr;
  if (!declaration || declaration->kind != Declaration::registers) return -1;
  const size_t element =
      declaration->elements > 1 && !term.component.empty() ? Name("xyzwrgba").find(term.component) : 0;
  return declaration->place + number * declaration->elements + element % 4;
}

u64 literal_bits(const Term& term, const Type& type) {
  if (term.kind != Term::single && term.kind != Term::real) return term.value;
  const Format& written = term.kind == Term::single ? kF32 : kF64;
  const Format& wanted = type.bits == 64 ? kF64 : type.bits == 16 && type.format ? *type.format : kF32;
  return &written == &wanted ? term.value : wanted.encode(written.decode(term.value));
}

}  // namespace ptx
