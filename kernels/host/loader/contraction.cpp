// ptxas fuses a multiplication into additions if they are its only users, are in its basic block, and neither it nor
// they name a rounding. It sees through moves and negations, and of two products in one sum it takes the first.
#include "builder.h"

namespace ptx {
namespace {

bool has_word(const Statement& statement, Name wanted) {
  for (Name word : statement.words)
    if (word == wanted) return true;
  return false;
}

bool is_loose_arithmetic(const Statement& statement) {
  const Type* type = find_type(statement.words.back());
  for (size_t index = 1; index + 1 < statement.words.size(); ++index)
    if (statement.words[index] != "ftz" && statement.words[index] != "sat") return false;
  return type && type->is_float() && statement.operands.size() == 3;
}

class Contraction {
 public:
  explicit Contraction(FunctionBuilder& builder)
      : builder_(builder), statements_(builder.routine.statements), mentions_(builder.registers.size()) {}

  void run() {
    std::vector<size_t> products;
    for (size_t at = 0; at < statements_.size(); ++at) {
      const Statement& each = statements_[at];
      if (has_word(each, "mul") && is_loose_arithmetic(each) && !has_word(each, "sat") && each.guard.kind != Term::name)
        products.push_back(at);
    }
    if (products.empty()) return;
    for (const Statement& statement : statements_)
      for (const Term& term : statement.operands)
        for_each_register(statement, term, [&](int number) { ++mentions_[number]; });
    for (int last_operand : {1, 2})
      for (size_t at : products)
        if (!statements_[at].words.empty()) try_to_fuse(at, last_operand);
  }

 private:
  struct Alias {
    int number;
    bool is_negated;
  };
  struct Use {
    Statement* statement;
    int operand;  // 0 for a move or a negation
    bool is_negated;
  };

  int number_of(const Statement& statement, const Term& term) const {
    return builder_.register_number(term, *statement.scope);
  }

  template <class Visit>
  void for_each_register(const Statement& statement, const Term& term, const Visit& visit) const {
    if (const int number = number_of(statement, term); number >= 0) visit(number);
    for (const Term& item : term.items) for_each_register(statement, item, visit);
  }

  void try_to_fuse(size_t at, int last_operand) {
    Statement& product = statements_[at];
    const int factors[] = {number_of(product, product.operands[1]), number_of(product, product.operands[2])};
    std::vector<Alias> aliases = {{number_of(product, product.operands[0]), false}};
    if (aliases[0].number < 0) return;
    std::vector<Use> uses;
    for (int unseen = mentions_[aliases[0].number] - 1; unseen;) {
      if (++at == statements_.size() || statements_[at].label) return;
      Statement& next = statements_[at];
      if (has_word(next, "bra") || has_word(next, "brx") || has_word(next, "call")) return;
      const bool is_sum =
          (has_word(next, "add") || has_word(next, "sub")) && is_loose_arithmetic(next) &&
          next.words.back() == product.words.back() && has_word(next, "ftz") == has_word(product, "ftz") &&
          number_of(next, product.operands[1]) == factors[0] && number_of(next, product.operands[2]) == factors[1];
      const bool is_alias = (has_word(next, "mov") || has_word(next, "neg")) && next.guard.kind != Term::name &&
                            number_of(next, next.operands[0]) >= 0;
      for (int operand = 1; operand <= (is_sum ? 2 : is_alias); ++operand) {
        for (const Alias alias : std::vector(aliases)) {
          if (alias.number != number_of(next, next.operands[operand])) continue;
          if (operand > last_operand || (!uses.empty() && uses.back().statement == &next)) return;
          uses.push_back({&next, is_sum ? operand : 0, alias.is_negated});
          --unseen;
          if (is_sum) continue;
          aliases.push_back({number_of(next, next.operands[0]), alias.is_negated != has_word(next, "neg")});
          unseen += mentions_[aliases.back().number] - 1;
        }
      }
      bool changes_factor = false;
      if (!next.operands.empty() && next.operands[0].kind != Term::address)
        for_each_register(next, next.operands[0],
                          [&](int number) { changes_factor |= number == factors[0] || number == factors[1]; });
      if (changes_factor && unseen) return;
    }
    for (const Use& use : uses) fuse(product, use);
    product.words.clear();
  }

  static void fuse(const Statement& product, const Use& use) {
    Statement& sum = *use.statement;
    if (!use.operand) return sum.words.clear();
    const bool subtracts = sum.words[0] == "sub";
    sum.words[0] = "fma";
    sum.operands = {sum.operands[0], product.operands[1], product.operands[2], sum.operands[3 - use.operand]};
    sum.operands[2].is_negated = use.is_negated != (subtracts && use.operand == 2);
    sum.operands[3].is_negated = subtracts && use.operand == 1;
  }

  FunctionBuilder& builder_;
  std::vector<Statement>& statements_;
  std::vector<int> mentions_;
};

}  // namespace

void fuse_multiplications(FunctionBuilder& builder) { Contraction(builder).run(); }

}  // namespace ptx
