// Builds include guards and a name expression in streams, as older Jitify does, after loading a library.
#include "api.h"

#include <sstream>
#include <string>

static std::string guarded(unsigned long hash, const std::string& text) {
  std::ostringstream name;
  name << "_JITIFY_INCLUDE_GUARD_" << std::uppercase << std::hex << hash << "\n";
  return "#ifndef " + name.str() + "#define " + name.str() + text + "\n#endif // " + name.str();
}

int main(int argc, char** argv) {
  CHECK(dlopen(argv[1], RTLD_NOW));
  const std::string task = argv[2];
  const std::string first = guarded(0x7C410AE95D2B8F06, "#define SCALE 2"), second = guarded(0x719ED73480A5C3E1, "#define SHIFT 3");
  const char *texts[] = {first.c_str(), second.c_str()}, *names[] = {"scale.h", "shift.h"};
  const bool guards = task == "guards";
  const std::string source = std::string(guards ? "#include <scale.h>\n#include <shift.h>\n" : "#define SCALE 2\n#define SHIFT 3\n") +
                             "template <int a, int b = 0> __global__ void k(int* out) { *out = a * SCALE + b * SHIFT; }";
  std::ostringstream expression;
  if (task == "literal") expression << "k<(int)16,256>";
  else expression << "k<(int)" << (guards ? 7 : 1024) << ">";

  void* program;
  CHECK(nvrtcCreateProgram(&program, source.c_str(), "k.cu", guards ? 2 : 0, texts, names) == 0);
  CHECK(nvrtcAddNameExpression(program, expression.str().c_str()) == 0);
  const int result = nvrtcCompileProgram(program, 0, nullptr);
  printf("result %d\n", result);
  if (result == 0) {
    const char* lowered;
    size_t size;
    CHECK(nvrtcGetLoweredName(program, expression.str().c_str(), &lowered) == 0 && nvrtcGetPTXSize(program, &size) == 0);
    std::string ptx(size, '\0');
    CHECK(nvrtcGetPTX(program, &ptx[0]) == 0);
    printf("%s\n%s\n", lowered, ptx.c_str());
  }
  return nvrtcDestroyProgram(&program);
}
