// PTX text as a stream of tokens.
#pragma once

#include "../core/base.h"

namespace ptx {

class Tokens {
 public:
  explicit Tokens(Name text) : text_(text) { next(); }

  Name peek() const { return token_; }  // empty at the end
  bool at_directive() const { return token_.starts_with('.'); }
  bool at_number() const { return !token_.empty() && is_digit(token_[0]); }
  bool at_name() const { return !token_.empty() && !at_number() && (is_word(token_[0]) || token_[0] == '%'); }

  Name next() {
    const Name taken = token_;
    if (has_ended_) fail("more");
    skip_blanks();
    const size_t start = at_;
    has_ended_ = at_ == text_.size();
    if (!has_ended_) scan();
    token_ = text_.substr(start, at_ - start);
    return taken;
  }

  bool take(Name token) { return token_ == token && (next(), true); }

  void expect(Name token) {
    if (!take(token)) fail(std::string(token));
  }

  void skip_past(Name token) {
    while (next() != token) {}
  }

  [[noreturn]] void fail(const std::string& expected) const {
    int line = 1;
    for (char character : text_.substr(0, at_)) line += character == '\n';
    throw Unsupported{
        text("line %d of the PTX, which has '%s' in place of %s", line, std::string(token_).c_str(), expected.c_str())};
  }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_word(char c) { return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$'; }
  char ahead(size_t count = 0) const { return at_ + count < text_.size() ? text_[at_ + count] : 0; }
  void move_past(Name end, size_t from) { at_ = lesser(text_.find(end, from), text_.size() - end.size()) + end.size(); }

  void skip_blanks() {
    while (at_ < text_.size()) {
      if (u8(ahead()) <= ' ') ++at_;
      else if (ahead() == '/' && ahead(1) == '/') move_past("\n", at_);
      else if (ahead() == '/' && ahead(1) == '*') move_past("*/", at_ + 2);
      else return;
    }
  }

  void scan() {
    const char first = text_[at_++];
    if (first == '"') {
      while (ahead() && ahead() != '"') at_ += ahead() == '\\' ? 2 : 1;
      at_ = lesser(at_ + 1, text_.size());
    } else if (is_digit(first)) {
      const bool is_decimal = !is_word(ahead()) || is_digit(ahead()) || (ahead() | 32) == 'e';
      const auto in_exponent = [&] { return (ahead() == '-' || ahead() == '+') && (text_[at_ - 1] | 32) == 'e'; };
      while (is_word(ahead()) || (is_decimal && (ahead() == '.' || in_exponent()))) ++at_;
    } else if (is_word(first) || first == '%' || first == '.') {
      while (is_word(ahead()) || (ahead() == ':' && ahead(1) == ':')) at_ += ahead() == ':' ? 2 : 1;
    } else {
      for (Name pair : {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"})
        if (first == pair[0] && ahead() == pair[1]) return void(++at_);
    }
  }

  Name text_, token_;
  size_t at_ = 0;
  bool has_ended_ = false;
};

}  // namespace ptx
