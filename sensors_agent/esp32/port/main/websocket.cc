#include "websocket.h"

#include <stdio.h>
#include <string.h>

#include <atomic>

#include "esp_websocket_client.h"
#include "freertos/FreeRTOS.h"
#include "freertos/ringbuf.h"
#include "log.h"
#include "server.h"
#include "wifi.h"

namespace escnas::port::websocket {
namespace {

constexpr int kClientBufferBytes = 1024, kClientStackBytes = 7168, kClientCore = 0;
constexpr size_t kInboxBytes = 3 * kPieceBytes;  // a piece in base64, and what comes around it
constexpr uint32_t kSendTimeoutMs = 5000;

// The first byte of each item in the inbox.
enum Kind : char { kOpened, kPiece, kLastPiece };

esp_websocket_client_handle_t client;
RingbufHandle_t inbox;
bool is_attempting;  // the agent awaits news of this connection
bool is_text;        // the message that is arriving
// These stay out of the inbox, so that a full one cannot hide the end.
std::atomic<bool> is_closing{false}, has_ended{false};
int close_code;
char close_reason[124];

// It cannot wait for room: the client holds the lock that the main task needs to send.
void hand_over(Kind kind, const char* bytes, size_t size) {
  void* item;
  if (xRingbufferSendAcquire(inbox, &item, 1 + size, 0) != pdTRUE) {
    ESP_LOGE(kTag, "Messages came faster than they were read. Dropping the connection.");
    has_ended = true;
    return;
  }
  char* start = static_cast<char*>(item);
  start[0] = kind;
  memcpy(start + 1, bytes, size);
  xRingbufferSendComplete(inbox, item);
}

void note_close(const char* payload, int size) {
  if (size >= 2) {
    close_code = static_cast<uint8_t>(payload[0]) << 8 | static_cast<uint8_t>(payload[1]);
    snprintf(close_reason, sizeof close_reason, "%.*s", size - 2, payload + 2);
  }
  is_closing = true;
}

void take_frame(const esp_websocket_event_data_t& frame) {
  const int opcode = frame.op_code;
  if (opcode == WS_TRANSPORT_OPCODES_CLOSE) return note_close(frame.data_ptr, frame.data_len);
  if (opcode == WS_TRANSPORT_OPCODES_TEXT || opcode == WS_TRANSPORT_OPCODES_BINARY) {
    is_text = opcode == WS_TRANSPORT_OPCODES_TEXT;
  } else if (opcode != WS_TRANSPORT_OPCODES_CONT) {
    return;  // the client answers pings itself
  }
  if (!is_text) {
    ESP_LOGW(kTag, "Ignoring a binary message.");
    return;
  }
  const bool is_last = frame.fin && frame.payload_offset + frame.data_len >= frame.payload_len;
  hand_over(is_last ? kLastPiece : kPiece, frame.data_ptr, frame.data_len);
}

void on_event(void*, esp_event_base_t, int32_t event, void* data) {
  if (has_ended) return;
  if (event == WEBSOCKET_EVENT_CONNECTED) hand_over(kOpened, "", 0);
  if (event == WEBSOCKET_EVENT_DATA) take_frame(*static_cast<esp_websocket_event_data_t*>(data));
  // Every way of ending leads to this one, after which `disconnect` has little to wait for.
  if (event == WEBSOCKET_EVENT_FINISH) has_ended = true;
}

bool start_client(const Settings& settings, const char* path, const char* authorization) {
  const Url url("wss", settings, path);
  char headers[128];
  snprintf(headers, sizeof headers, "Authorization: %s\r\n", authorization);
  esp_websocket_client_config_t config = {};
  config.uri = url.text;
  config.headers = headers;
  config.disable_auto_reconnect = true;
  config.network_timeout_ms = kNetworkTimeoutMs;
  config.pingpong_timeout_sec = kAckSeconds;
  config.buffer_size = kClientBufferBytes;
  config.task_stack = kClientStackBytes;
  config.task_core_id_set = true;
  config.task_core_id = kClientCore;
  set_trust(settings, &config);
  client = esp_websocket_client_init(&config);
  return client &&
         esp_websocket_register_events(client, WEBSOCKET_EVENT_ANY, on_event, nullptr) == ESP_OK &&
         esp_websocket_client_start(client) == ESP_OK;
}

}  // namespace

void start() {
  alignas(4) static uint8_t storage[kInboxBytes];
  static StaticRingbuffer_t state;
  inbox = xRingbufferCreateStatic(sizeof storage, RINGBUF_TYPE_NOSPLIT, storage, &state);
}

void connect(const Settings& settings, const char* path, const char* authorization) {
  disconnect();
  size_t size;
  while (void* stale = xRingbufferReceive(inbox, &size, 0)) vRingbufferReturnItem(inbox, stale);
  close_code = 0;
  close_reason[0] = 0;
  is_text = false;
  is_closing = false;
  has_ended = false;
  is_attempting = true;
  if (!wifi::is_online() || !start_client(settings, path, authorization)) has_ended = true;
}

bool send(const char* text, size_t size) {
  if (!client) return false;
  const int length = static_cast<int>(size);
  const int sent =
      esp_websocket_client_send_text(client, text, length, pdMS_TO_TICKS(kSendTimeoutMs));
  // On a failure the agent would hang up, and never learn why the server was closing.
  return sent == length || is_closing;
}

void disconnect() {
  is_attempting = false;
  if (client) esp_websocket_client_destroy(client);  // it waits for the client's task
  client = nullptr;
}

bool deliver(Agent& agent) {
  if (!is_attempting) return false;
  const bool had_ended = has_ended;  // read first, so that the end overtakes no message
  size_t size;
  if (char* item = static_cast<char*>(xRingbufferReceive(inbox, &size, 0))) {
    if (item[0] == kOpened) {
      agent.opened();
    } else {
      agent.received(item + 1, size - 1, item[0] == kLastPiece);
    }
    vRingbufferReturnItem(inbox, item);
    return true;
  }
  if (!had_ended) return false;
  disconnect();
  ESP_LOGW(kTag, "Not connected to the server (close code %d).", close_code);
  agent.closed(close_code, close_reason);
  return true;
}

}  // namespace escnas::port::websocket
