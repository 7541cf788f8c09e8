#include "trainer/text/vectors.h"

#include <algorithm>

namespace hotrow::trainer {

void parse_vector(std::string_view cell, std::vector<Number>& elements) {
  elements.clear();
  std::string_view separators = kListSeparator;
  if (cell.find(kListSeparator) == std::string_view::npos) {
    const bool is_enclosed = (cell.starts_with('[') && cell.ends_with(']')) ||
                             (cell.starts_with('{') && cell.ends_with('}'));
    if (!is_enclosed) return;
    cell = trim(cell.substr(1, cell.size() - 2));
    separators = cell.find(',') == std::string_view::npos ? " \n" : ",";
  }
  for (std::size_t begin = 0, end = 0; begin <= cell.size(); begin = end + 1) {
    end = std::min(cell.find_first_of(separators, begin), cell.size());
    if (begin == end && separators[0] == ' ') continue;  // NumPy pads with spaces.
    elements.push_back(parse_number(trim(cell.substr(begin, end - begin)), false));
    if (elements.back().form == Number::Form::kText || elements.size() > kLongestVector) {
      elements.clear();
      return;
    }
  }
}

}  // namespace hotrow::trainer
