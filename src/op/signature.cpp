#include <tenon/op/signature.hpp>

namespace tenon {

std::string to_string(DTypeSet set) {
  const std::string members = detail::join(set.members(), ", ");
  return set.only() ? members : "{" + members + "}";
}

std::string to_string(const Signature& sig) {
  const auto show = [&](const Port& port) {
    constexpr std::string_view access[] = {"", "mutable ", "unread "};
    constexpr std::string_view arity[] = {"", "?", "..."};
    const std::string type =
        port.variable >= 0 ? std::string(sig.types[port.variable].name) : to_string(port.allowed);
    return detail::concat(port.hidden ? "hidden " : "", access[static_cast<int>(port.access)],
                          port.name, arity[static_cast<int>(port.arity)], ": ", type, port.dims);
  };
  return detail::concat(sig.name, "(", detail::join(sig.inputs, ", ", show), ")",
                        sig.outputs.empty() ? "" : " -> ", detail::join(sig.outputs, ", ", show));
}

}  // namespace tenon
