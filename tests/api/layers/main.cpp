// $MISTAKE picks a bad definition.
#include <convoy/convoy.h>

#include <cstdlib>

#include "functors.h"

int main(int argc, char** argv) {
  const char* chosen = std::getenv("MISTAKE");
  const std::string mistake = chosen != nullptr ? chosen : "";

  convoy::CustomLayer<lab::Gate> gate("lab.gate");
  gate.parameter("weight", 1).parameter("bias", 0);
  gate.option("residual", &lab::Gate::residual).option("scale", &lab::Gate::scale, 0.1, 4);
  gate.option("power", &lab::Gate::power, mistake == "range" ? 2 : 1, 4);
  if (mistake.starts_with("key ")) gate.option(mistake.substr(4), &lab::Gate::scale);
  if (mistake == "parameters") gate.parameter("third", 0);

  const convoy::CustomLayer<lab::Mish> mish(mistake == "name" ? "relu" : "mish");
  return convoy::run(argc, argv, {gate, mish});
}
