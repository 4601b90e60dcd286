#include "syntax.h"
#include "tokens.h"

namespace ptx {
namespace {

int precedence(Name token) {
  static const Names kLevels[] = {
      {"||"},       {"&&"},     {"|"},          {"^"}, {"&"}, {"==", "!="}, {"<", ">", "<=", ">="},
      {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"}};
  if (token.empty() || token[0] == ',' || token[0] == ';') return 0;
  int level = 1;
  for (Names operators : kLevels) {
    for (Name each : operators)
      if (each == token) return level;
    ++level;
  }
  return 0;
}

s64 calculate(Name operation, s64 a, s64 b) {
  const std::pair<Name, s64> results[] = {
      {"+", a + b},   {"-", a - b},   {"*", a * b},   {"/", b ? a / b : 0}, {"%", b ? a % b : 0}, {"<<", a << (b & 63)},
      {"&", a & b},   {"|", a | b},   {"^", a ^ b},   {"&&", a && b},       {"||", a || b},       {">>", a >> (b & 63)},
      {"==", a == b}, {"!=", a != b}, {"<=", a <= b}, {">=", a >= b},       {"<", a < b},         {">", a > b}};
  for (const auto& [name, result] : results)
    if (name == operation) return result;
  return 0;
}

class Parser {
 public:
  Parser(Name text, Module& module) : tokens_(text), module_(module), scope_(&module.globals) {}

  void parse_module() {
    while (!tokens_.peek().empty()) {
      if (tokens_.take(".version") || tokens_.take(".address_size")) tokens_.next();
      else if (tokens_.take(".target")) parse_target();
      else if (tokens_.take(".file")) parse_file();
      else if (tokens_.take(".section")) tokens_.skip_past("}");
      else if (tokens_.take(".pragma")) tokens_.skip_past(";");
      else if (tokens_.take(".alias")) parse_alias();
      else parse_declaration();
    }
  }

 private:
  void parse_target() {
    module_.architecture = atoi(tokens_.next().data() + strlen("sm_"));
    while (tokens_.take(",")) tokens_.next();
  }

  void parse_file() {
    const u64 number = integer();
    module_.files.resize(greater(module_.files.size(), size_t(number + 1)));
    const Name quoted = tokens_.next();
    for (size_t at = 1; at + 1 < quoted.size(); ++at) {
      const bool is_octal = quoted[at] == '\\' && quoted[at + 1] >= '0' && quoted[at + 1] <= '3';
      if (is_octal) module_.files[number] += char(strtol(std::string(quoted.substr(at + 1, 3)).c_str(), nullptr, 8));
      else module_.files[number] += quoted[at += quoted[at] == '\\'];
      at += is_octal ? 3 : 0;
    }
    while (tokens_.take(",")) tokens_.next();
  }

  void parse_alias() {
    const Name alias = tokens_.next();
    tokens_.expect(",");
    scope_->names[alias] = scope_->find(tokens_.next());
    tokens_.expect(";");
  }

  void parse_location() {
    const auto position = [&](SourceLine& line) {
      line.file = number().value, line.line = number().value;
      return u64(line.file) << 48 ^ u64(line.line) << 20 ^ number().value;
    };
    SourceLine line = {0, 0, -1}, caller;
    const u64 key = position(line);
    while (tokens_.take(",")) {
      if (tokens_.next() != "inlined_at") expression();
      else if (const auto found = latest_lines_.find(position(caller)); found != latest_lines_.end())
        line.inlined_at = found->second;
    }
    if (!line.line && source_line_ >= 0) return;  // the compiler's own code counts as the line before it
    source_line_ = latest_lines_[key] = module_.source_lines.size();
    module_.source_lines.push_back(line);
  }

  void parse_declaration() {
    bool is_extern = false;
    while (tokens_.take(".visible") || tokens_.take(".weak") || tokens_.take(".common") ||
           (tokens_.take(".extern") && (is_extern = true))) {}
    if (tokens_.peek() == ".entry" || tokens_.peek() == ".func") return parse_routine();
    Declaration common = parse_attributes();
    common.is_extern = is_extern;
    do {
      Declaration* declared = parse_declarator(common);
      if (routine_) routine_->declarations.push_back(declared);
    } while (tokens_.take(","));
    tokens_.expect(";");
  }

  Declaration parse_attributes() {
    static const std::pair<Name, Space> kSpaces[] = {{"global", Space::global},
                                                     {"shared", Space::shared},
                                                     {"local", Space::local},
                                                     {"const", Space::constant},
                                                     {"param", Space::param}};
    Declaration declaration;
    if (!tokens_.at_directive()) tokens_.fail("a declaration");
    for (bool of_pointee = false; tokens_.at_directive();) {
      const Name word = tokens_.next().substr(1);
      if (word == "align") declaration.alignment = of_pointee ? (number(), 1) : number().value;
      else if (word == "attribute") tokens_.skip_past(")");
      else if (word == "reg") declaration.kind = Declaration::registers;
      else if (word == "ptr") of_pointee = true;
      else if (word == "v2" || word == "v4" || word == "v8") declaration.elements = word[1] - '0';
      else if (const Type* type = find_type(word)) declaration.type = type;
      for (const auto& [name, space] : kSpaces)
        if (name == word && !of_pointee) declaration.space = space;
    }
    if (!declaration.type) declaration.type = &kB64;  // a texture or a surface
    declaration.bytes = declaration.type->bytes() * declaration.elements;
    declaration.alignment = greater<u32>(declaration.alignment, declaration.bytes);
    return declaration;
  }

  Declaration* parse_declarator(Declaration declaration) {
    declaration.name = tokens_.next();
    if (tokens_.take("<")) declaration.range = number().value, tokens_.expect(">");
    for (; tokens_.take("["); tokens_.expect("]")) declaration.bytes *= tokens_.peek() == "]" ? 0 : integer();
    if (tokens_.take("=")) parse_initializer(declaration.values);
    declaration.bytes = greater<u64>(declaration.bytes, declaration.values.size() * declaration.type->bytes());
    return declare(std::move(declaration));
  }

  void parse_initializer(std::vector<Term>& values) {
    if (!tokens_.take("{")) return values.push_back(expression());
    for (; !tokens_.take("}"); tokens_.take(",")) parse_initializer(values);
  }

  Declaration* declare(Declaration declaration) {
    Declaration* kept = &module_.declarations.emplace_back(std::move(declaration));
    return (kept->range ? scope_->ranges : scope_->names)[kept->name] = kept;
  }

  std::vector<Declaration*> parse_parameters() {
    std::vector<Declaration*> parameters;
    if (tokens_.take("("))
      for (; !tokens_.take(")"); tokens_.take(",")) parameters.push_back(parse_declarator(parse_attributes()));
    return parameters;
  }

  void parse_routine() {
    Routine& routine = module_.routines.emplace_back();
    routine.is_kernel = tokens_.next() == ".entry";
    if (tokens_.take(".attribute")) tokens_.skip_past(")"), tokens_.take(")");
    scope_ = &module_.scopes.emplace_back(Scope{scope_});
    routine.results = parse_parameters();
    const Name name = tokens_.next();
    routine.parameters = parse_parameters();
    while (tokens_.peek() != "{" && !tokens_.take(";")) {
      const Name directive = tokens_.next();
      if (directive == ".pragma") tokens_.skip_past(";");
      if (directive != ".reqnctapercluster") continue;
      const auto more = [&] { return tokens_.take(",") ? u32(integer()) : 1; };
      routine.required_cluster = {u32(integer()), more(), more()};
    }
    if ((routine.is_defined = tokens_.take("{"))) {
      routine_ = &routine, source_line_ = -1;
      parse_block();
    }
    routine_ = nullptr, scope_ = &module_.globals;
    const Declaration* earlier = scope_->find(name);
    if (!earlier || routine.is_defined) declare({.kind = Declaration::function, .name = name, .routine = &routine});
  }

  void parse_block() {
    Scope* const outer = scope_;
    scope_ = &module_.scopes.emplace_back(Scope{outer});
    while (!tokens_.take("}")) {
      if (tokens_.take("{")) parse_block();
      else if (tokens_.take(".loc")) parse_location();
      else if (tokens_.take(".pragma")) tokens_.skip_past(";");
      else if (tokens_.at_directive()) parse_declaration();
      else if (!tokens_.take(";")) parse_statement();
    }
    scope_ = outer;
  }

  void parse_statement() {
    Statement statement = {{}, {}, {}, scope_, nullptr, source_line_};
    if (tokens_.take("@")) {
      const bool is_negated = tokens_.take("!");
      statement.guard = {.kind = Term::name, .symbol = tokens_.next(), .is_negated = is_negated};
    }
    if (!tokens_.at_name()) tokens_.fail("an instruction");
    const Name first = tokens_.next();
    if (tokens_.take(":")) {
      if (tokens_.take(".callprototype") || tokens_.take(".calltargets")) return tokens_.skip_past(";");
      if (tokens_.take(".branchtargets"))
        return void(declare({.kind = Declaration::label_list, .name = first, .values = operands(";")}));
      routine_->declarations.push_back(statement.label = declare({.kind = Declaration::label, .name = first}));
    } else {
      statement.words.push_back(first);
      while (tokens_.at_directive()) statement.words.push_back(tokens_.next().substr(1));
      is_call_ = first == "call";
      statement.operands = operands(";");
    }
    routine_->statements.push_back(std::move(statement));
  }

  std::vector<Term> operands(Name end) {
    std::vector<Term> terms;
    for (; !tokens_.take(end); tokens_.take(",")) terms.push_back(operand());
    return terms;
  }

  Term operand() {
    Term term = tokens_.take("{")               ? Term{.kind = Term::vector, .items = operands("}")}
                : tokens_.take("[")             ? Term{.kind = Term::address, .items = operands("]")}
                : is_call_ && tokens_.take("(") ? Term{.kind = Term::list, .items = operands(")")}
                                                : expression();
    if (tokens_.take("|")) return {.kind = Term::pair, .items = {term, expression()}};
    return term;
  }

  u64 integer() { return expression().value; }

  // Integers, or a name with something added.
  Term expression(int above = 0) {
    Term left = primary();
    for (int level; (level = precedence(tokens_.peek())) > above;) {
      if (left.kind == Term::name && tokens_.peek() != "+" && tokens_.peek() != "-") break;
      const Name operation = tokens_.next();
      Term right = expression(level);
      if (left.kind > Term::integer || right.kind > Term::integer) tokens_.fail("arithmetic on integers");
      const u64 value = calculate(operation, left.value, right.value);
      if (right.kind == Term::name) left = right;
      left.value = value;
    }
    if (above || !tokens_.take("?")) return left;
    const Term if_true = expression(), if_false = (tokens_.expect(":"), expression());
    return left.value ? if_true : if_false;
  }

  Term primary() {
    if (tokens_.at_name()) return named();
    if (tokens_.at_number()) {
      const Term literal = number();
      if (!tokens_.take("(")) return literal;
      Term masked = parenthesized();
      masked.byte_mask = literal.value;
      return masked;
    }
    if (tokens_.take("(")) {
      if (!tokens_.take(".s64") && !tokens_.take(".u64")) return parenthesized();
      return tokens_.expect(")"), primary();
    }
    if (Name("+-~!").find(tokens_.peek()) == Name::npos) tokens_.fail("an operand");
    const char sign = tokens_.next()[0];
    Term term = primary();
    if (sign == '~') term.value = ~term.value;
    if (sign == '!' && term.kind == Term::name) term.is_negated = true;
    else if (sign == '!') term.value = !term.value;
    if (sign == '-' && term.kind == Term::name) term.is_negated = true;
    else if (sign == '-' && term.kind == Term::integer) term.value = -term.value;
    else if (sign == '-') term.value ^= term.kind == Term::single ? 1ull << 31 : 1ull << 63;
    return term;
  }

  Term parenthesized() {
    const Term inner = expression();
    tokens_.expect(")");
    return inner;
  }

  Term named() {
    Term term = {.kind = Term::name, .symbol = tokens_.next()};
    if (term.symbol == "WARP_SZ") return {.value = kLanes};
    if (term.symbol == "generic" && tokens_.take("(")) term = parenthesized(), term.is_generic = true;
    else if (tokens_.at_directive()) term.component = tokens_.next().substr(1);
    return term;
  }

  Term number() {
    const std::string digits(tokens_.next());
    const char base = digits[0] == '0' ? digits[1] | 32 : 0;
    if (base == 'f' || base == 'd')
      return {.kind = base == 'f' ? Term::single : Term::real, .value = strtoull(&digits[2], nullptr, 16)};
    if (base == 'b') return {.value = strtoull(&digits[2], nullptr, 2)};
    if (base != 'x' && digits.find_first_of(".eE") != Name::npos)
      return {.kind = Term::real, .value = bit_cast<u64>(strtod(digits.c_str(), nullptr))};
    return {.value = strtoull(digits.c_str(), nullptr, 0)};
  }

  Tokens tokens_;
  Module& module_;
  Scope* scope_;
  Routine* routine_ = nullptr;
  bool is_call_ = false;
  int source_line_ = -1;
  std::unordered_map<u64, int> latest_lines_;  // by file, line and column
};

}  // namespace

Module::Module(Name text) { Parser(text, *this).parse_module(); }

Declaration* Scope::find(Name name, u32* number) const {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  for (const Scope* scope = this; scope; scope = scope->parent) {
    if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
    for (size_t split = digits; number && split < name.size(); ++split) {
      const auto found = scope->ranges.find(name.substr(0, split));
      if (found == scope->ranges.end() || u32(atoi(&name[split])) >= found->second->range) continue;
      *number = atoi(&name[split]);
      return found->second;
    }
  }
  return nullptr;
}

std::string Statement::opcode() const {
  std::string joined;
  for (Name word : words) joined.append(joined.empty() ? "" : ".").append(word);
  return joined;
}

}  // namespace ptx
