// As cuSPARSELt 0.2.0 did: sets the global C++ locale from the environment when it is loaded.
#include <locale>

static const std::locale earlier = std::locale::global(std::locale(""));
