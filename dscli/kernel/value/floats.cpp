#include "value/floats.hpp"

#include <locale.h>
#include <stdlib.h>

#include <cerrno>
#include <charconv>
#include <cmath>

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace dscli {

ParsedDouble parse_double(Text text) {
#ifdef __cpp_lib_to_chars  // libc++ lacks it, and Apple's has it only from macOS 26
  double parsed = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), parsed);
  if (error == std::errc()) return {parsed, stop == text.data() + text.size(), false};
#endif
  // strtod would also take a leading space or plus, and hexadecimals.
  if (text.empty() || u8(text[0]) <= ' ' || text[0] == '+' ||
      text.find_first_of("xX") != Text::npos)
    return {0, false, false};
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", locale_t());
  const std::string terminated(text);
  char* end;
  errno = 0;
  const double number = strtod_l(terminated.c_str(), &end, plain);
  return {number, end == terminated.c_str() + text.size(),
          errno == ERANGE && (number == 0 || std::isinf(number))};  // subnormals set it too
}

}  // namespace dscli
