dependencies:
  idf: ">=6.0.0,<6.1.0"
  espressif/cjson: "==1.7.19~2"
  espressif/esp-nn: "==1.2.3"
  espressif/esp-tflite-micro: "==1.4.0"
  espressif/esp_websocket_client: "==1.8.0"
