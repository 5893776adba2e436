// Feeds the core's ear some windows of noise, with no operating system but qemu's exit call.
#include "ear.h"

namespace {

alignas(16) uint8_t workspace[1 << 19];
int8_t input[1 << 17];
float block[512];
escnas::Ear ear;

int listen() {
  escnas::Region memory(workspace, sizeof workspace);
  escnas::FrontEndSpec spec = {};
  SET_FRONT_END_FIELDS;
  if (!ear.set_up(spec, MICROPHONE_RATE, memory)) return 1;
  ear.restart();
  uint32_t noise = 1;
  for (float& sample : block) sample = static_cast<float>(noise *= 69069) / 8e9f;
  for (int windows = 0; windows < WINDOWS;) {
    ear.hear(block, 512, [&](const escnas::Levels&) {
      ear.front_end.quantise({input, spec.values(), 0.025f, 30});
      ++windows;
    });
  }
  return 0;
}

}  // namespace

extern "C" void _start() {
  asm volatile(".option push\n.option norelax\nla gp, __global_pointer$\n.option pop" ::: "memory");
  register int status asm("a0") = listen();
  asm volatile("li a7, 93\necall" : : "r"(status) : "a7");
}
