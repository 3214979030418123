// A language as it is written inside quotes.
#pragma once

#include <map>

#include "language.h"

namespace tg {

// The strings of `whole`, with each character of `spellings` replaced by a string of its language. The result must be
// readable in only one way. A pattern that looks behind sees the spelling, so it loses the control characters.
Lang escaped(Languages& languages, Fuel& fuel, Lang whole, const std::map<u32, Lang>& spellings);

}  // namespace tg
