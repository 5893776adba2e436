#include "microphone.h"

#include "driver/gpio.h"
#include "driver/i2s_std.h"
#include "esp_attr.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#include "log.h"
#include "sdkconfig.h"

namespace escnas::port::microphone {
namespace {

constexpr uint32_t kBlockSamples = 256;
// No task runs while a flash sector is erased: about 50 ms, and 400 ms at the very worst.
#if CONFIG_SPIRAM
constexpr uint32_t kDmaBlocks = 80;  // 420 ms at 48 kHz
#else
constexpr uint32_t kDmaBlocks = 24;                    // 120 ms at 48 kHz, and 360 ms at 16 kHz
#endif
constexpr uint32_t kWakingSamples = 4096;  // the INMP441 takes 2^18 bit clocks
constexpr uint32_t kReadTimeoutMs = 200;
constexpr uint32_t kStackBytes = 4096;
constexpr UBaseType_t kPriority = 10;  // above the main task and TLS, below Wi-Fi and TCP
constexpr BaseType_t kCore = 0;
constexpr auto kDataPin = static_cast<gpio_num_t>(CONFIG_ESCNAS_I2S_SD_GPIO);

i2s_chan_handle_t channel;
TaskHandle_t task;
SemaphoreHandle_t tuned;
volatile uint32_t overflows;  // only the interrupt writes it

bool IRAM_ATTR on_overflow(i2s_chan_handle_t, i2s_event_data_t*, void*) {
  overflows = overflows + 1;
  return false;
}

uint32_t rate_for([[maybe_unused]] uint32_t wanted) {
#if CONFIG_ESCNAS_FIX_MICROPHONE_RATE
  return CONFIG_ESCNAS_MICROPHONE_RATE;
#else
  if (wanted < 8000) return 8000;                      // too slow for the INMP441
  if (wanted > 18750 && wanted < 23000) return 24000;  // between the ICS-43434's two modes
  return wanted < kMaxSampleRate ? wanted : kMaxSampleRate;
#endif
}

void open_channel() {
  i2s_chan_config_t buffers = I2S_CHANNEL_DEFAULT_CONFIG(I2S_NUM_0, I2S_ROLE_MASTER);
  buffers.dma_desc_num = kDmaBlocks;
  buffers.dma_frame_num = kBlockSamples;
  ESP_ERROR_CHECK(i2s_new_channel(&buffers, nullptr, &channel));

  i2s_std_config_t config = {};
  config.clk_cfg = I2S_STD_CLK_DEFAULT_CONFIG(highest_rate());
  config.slot_cfg =
      I2S_STD_PHILIPS_SLOT_DEFAULT_CONFIG(I2S_DATA_BIT_WIDTH_32BIT, I2S_SLOT_MODE_MONO);
  config.slot_cfg.slot_mask = I2S_STD_SLOT_LEFT;
  config.gpio_cfg.mclk = I2S_GPIO_UNUSED;
  config.gpio_cfg.bclk = static_cast<gpio_num_t>(CONFIG_ESCNAS_I2S_SCK_GPIO);
  config.gpio_cfg.ws = static_cast<gpio_num_t>(CONFIG_ESCNAS_I2S_WS_GPIO);
  config.gpio_cfg.dout = I2S_GPIO_UNUSED;
  config.gpio_cfg.din = kDataPin;
  ESP_ERROR_CHECK(i2s_channel_init_std_mode(channel, &config));
  // So that a loose wire reads as silence, and not as noise.
  ESP_ERROR_CHECK(gpio_set_pull_mode(kDataPin, GPIO_PULLDOWN_ONLY));

  i2s_event_callbacks_t callbacks = {};
  callbacks.on_recv_q_ovf = on_overflow;
  ESP_ERROR_CHECK(i2s_channel_register_event_callback(channel, &callbacks, nullptr));
}

bool start_clock(uint32_t rate) {
  const i2s_std_clk_config_t clock = I2S_STD_CLK_DEFAULT_CONFIG(rate);
  esp_err_t error = i2s_channel_reconfig_std_clock(channel, &clock);
  if (error == ESP_OK) error = i2s_channel_enable(channel);
  if (error != ESP_OK) ESP_LOGE(kTag, "Cannot start the microphone: %s.", esp_err_to_name(error));
  return error == ESP_OK;
}

// The number of samples, or 0.
size_t read_block(float* samples) {
  static int32_t slots[kBlockSamples];
  size_t bytes = 0;
  i2s_channel_read(channel, slots, sizeof slots, &bytes, kReadTimeoutMs);
  const size_t count = bytes / sizeof slots[0];
  // The line floats during the last 8 bits of a slot.
  for (size_t i = 0; i < count; ++i) samples[i] = static_cast<float>(slots[i] >> 8) * 0x1p-23f;
  return count;
}

// Only this task starts and stops the channel, between two blocks, so tuning races with nothing.
void run(void* agent) {
  static float samples[kBlockSamples];
  bool is_running = false;
  uint32_t to_discard = 0, known_overflows = 0;
  for (;;) {
    if (uint32_t rate; xTaskNotifyWait(0, 0, &rate, is_running ? 0 : portMAX_DELAY) == pdTRUE) {
      if (is_running) i2s_channel_disable(channel);
      is_running = start_clock(rate);
      to_discard = kWakingSamples + rate / 10;  // and 100 ms for its filters to settle
      xSemaphoreGive(tuned);
    }
    const size_t count = is_running ? read_block(samples) : 0;
    if (!count) continue;
    const uint32_t overflows_now = overflows;
    if (to_discard) {
      to_discard -= count < to_discard ? count : to_discard;
    } else {
      static_cast<Agent*>(agent)->hear(samples, count, overflows_now != known_overflows);
    }
    known_overflows = overflows_now;
  }
}

}  // namespace

void start(Agent& agent) {
  static StaticSemaphore_t tuned_state;
  static StaticTask_t task_state;
  static StackType_t stack[kStackBytes / sizeof(StackType_t)];
  open_channel();
  tuned = xSemaphoreCreateBinaryStatic(&tuned_state);
  task = xTaskCreateStaticPinnedToCore(run, "audio", kStackBytes, &agent, kPriority, stack,
                                       &task_state, kCore);
}

uint32_t tune(uint32_t wanted) {
  const uint32_t rate = rate_for(wanted);
  xTaskNotify(task, rate, eSetValueWithOverwrite);
  xSemaphoreTake(tuned, portMAX_DELAY);
  return rate;
}

uint32_t highest_rate() { return rate_for(kMaxSampleRate); }

}  // namespace escnas::port::microphone
