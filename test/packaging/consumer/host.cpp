/// Loads the plug-in that it is given, knowing nothing of Tenon.

#include <dlfcn.h>

int main(int /*argc*/, char** argv) {
  void* plugin = dlopen(argv[1], RTLD_NOW);
  if (plugin == nullptr) return 1;
  const auto twice = reinterpret_cast<float (*)(float)>(dlsym(plugin, "twice"));
  return twice(21) == 42 && dlclose(plugin) == 0 ? 0 : 1;
}
