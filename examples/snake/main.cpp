#include <convoy/convoy.h>

#include "snake.h"

int main(int argc, char** argv) {
  convoy::CustomLayer<Snake> snake("snake");
  snake.parameter("alpha", 1);
  snake.option("gain", &Snake::gain, 0, 10);
  return convoy::run(argc, argv, {snake});
}
