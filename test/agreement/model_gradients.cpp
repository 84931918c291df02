// For `gradients.py`: saves the gradients of a classifier's mean cross-entropy in training mode.
//
// usage: model_gradients MODEL.onnx IMAGES.npy LABELS.npy FOLDER

#include <iostream>

#include <tenon/tenon.hpp>

using namespace tenon;

int main(int argc, char** argv) try {
  require(argc == 5, "it takes a model, images, labels and a folder");
  Graph g = trainable()(load_onnx(argv[1]));
  const AnyValue scores = g.value(g.outputs()[0].entry);
  const AnyValue losses =
      g.add(ops::SoftmaxCrossEntropy{}, scores, g.constant(load_tensor(argv[3])));
  g.output("loss", g.add(ops::ReduceMean{.keep_dims = false}, losses));
  Context context(compile((training_mode() | gradient({.of = {"loss"}}))(g)));
  const std::vector<Tensor> results = context.run({load_tensor(argv[2])});
  for (std::size_t i = 0; i < results.size(); ++i) {
    save_tensor(std::filesystem::path(argv[4]) / (context.program().outputs()[i].name + ".npy"),
                results[i]);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
