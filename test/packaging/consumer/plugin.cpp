/// A shared library with Tenon inside.

#include <tenon/tenon.hpp>

extern "C" float twice(float number) {
  tenon::Graph g;
  g.output("y", g.input<float>("x", {}) * 2);
  return tenon::Model(g).run({tenon::Tensor::scalar(number)})[0].values<float>()[0];
}
