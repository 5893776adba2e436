// Written by `make esp32-constants`, from the Python agent. Do not edit it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ESCNAS_EACH_OPERATOR(X) X(Add) X(AveragePool2D) X(Concatenation) X(Conv2D) X(DepthwiseConv2D) X(FullyConnected) X(HardSwish) X(Logistic) X(MaxPool2D) X(Mean) X(Mul) X(Pad) X(Reshape) X(Slice) X(Softmax) X(StridedSlice) X(Transpose)

namespace escnas {

struct Probe {
  uint32_t pitch, sweep, pulse;
  float noise;
};

constexpr const char* kAgentVersion = "esp32 0.1.0";
constexpr const char* kHardware = "ESP32-S3";
constexpr const char* kEnrolPath = "/api/v1/enrol/";
constexpr const char* kSocketPath = "/ws/sensor/";
constexpr const char* kAuthScheme = "Sensor";
constexpr const char* kBundleMagic = "ESCN";
constexpr const char* kOperators[] = {"ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "HARD_SWISH", "LOGISTIC", "MAX_POOL_2D", "MEAN", "MUL", "PAD", "RESHAPE", "SLICE", "SOFTMAX", "STRIDED_SLICE", "TRANSPOSE"};
constexpr const char* kFrontEnds[] = {"waveform", "log_mel", "kaldi_mel"};
constexpr const char* kNvsNamespace = "escnas";
constexpr const char* kNvsSsid = "ssid";
constexpr const char* kNvsPassword = "password";
constexpr const char* kNvsServer = "server";
constexpr const char* kNvsCode = "code";
constexpr const char* kNvsCertificate = "certificate";
constexpr uint64_t kSecond = 1000000;
constexpr uint64_t kMaxId = 9007199254740991;
constexpr uint64_t kHeartbeatSeconds = 5;
constexpr uint64_t kAckSeconds = 30;
constexpr uint64_t kMaxBackoffSeconds = 15;
constexpr uint64_t kRefusedBackoffSeconds = 600;
constexpr uint64_t kStuckSeconds = 30;
constexpr uint64_t kStableSeconds = 600;
constexpr uint64_t kMissingSeconds = 5;
constexpr uint64_t kFlatSeconds = 10;
constexpr uint32_t kProtocol = 1;
constexpr uint32_t kBundleFormat = 1;
constexpr uint32_t kMaxCrashes = 3;
constexpr uint32_t kGoodWindows = 10;
constexpr uint32_t kMaxClasses = 128;
constexpr uint32_t kMaxSampleRate = 48000;
constexpr uint32_t kProfilePoints = 32;
constexpr uint32_t kProbeWindows = 32;
constexpr uint32_t kMixers[] = {2654435761, 2246822507};
constexpr size_t kHeaderBytes = 16;
constexpr size_t kSignatureBytes = 64;
constexpr size_t kPublicKeyBytes = 65;
constexpr size_t kSectorBytes = 4096;
constexpr size_t kRecordBytes = 8192;
constexpr size_t kPieceBytes = 2048;
constexpr size_t kWorkspaceBytes = 174080;
constexpr size_t kQueueBytes = 14336;
constexpr size_t kFlashBytes = 794624;
constexpr size_t kPsramWorkspaceBytes = 4718592;
constexpr size_t kPsramQueueBytes = 1048576;
constexpr size_t kPsramFlashBytes = 3547136;
constexpr int kFinalCloses[] = {4401, 4409, 4426};
constexpr float kTiny = 9.999999682655225e-21f;
constexpr float kKaldiFloor = 1e-05f;
constexpr float kKaldiOffset = 4.5f;
constexpr float kKaldiScale = 5.0f;
constexpr float kScoreSteps = 256;
constexpr float kFeatureTolerance = 0.01f;
constexpr float kScoreTolerance = 0.1f;
constexpr float kSilenceDb = -140.0f;
constexpr float kLoudestDb = 200.0f;
constexpr double kFastSeconds = 0.125;
constexpr double kHighPassHz[] = {20.6, 20.6, 107.7, 737.9};
constexpr double kLowPassHz = 12194.0;
constexpr Probe kProbes[] = {{17076645, 2400, 138000, 0.09145f}, {47803684, 3700, 362000, 0.04027f}, {28830590, 2120, 286000, 0.20765f}, {120077426, 2100, 44000, 0.45053f}, {336139998, 3720, 264000, 0.16535f}, {55233996, 860, 334000, 0.29898f}, {25406893, 3380, 248000, 0.07797f}, {131424718, 1900, 98000, 0.00307f}, {185223746, 560, 370000, 0.08541f}, {21989050, 4920, 92000, 0.93394f}, {875399848, 2180, 418000, 0.03064f}, {210183502, 1880, 194000, 0.07797f}, {577848926, 1920, 388000, 0.01899f}, {324215608, 4520, 304000, 0.09791f}, {1279123122, 3060, 220000, 0.01856f}, {388387542, 160, 88000, 0.10017f}, {67372238, 120, 94000, 0.0208f}, {28314597, 260, 302000, 0.00836f}, {29355985, 4540, 174000, 0.08541f}, {24952176, 3640, 486000, 0.03513f}, {23213246, 3420, 210000, 0.20298f}, {46107874, 1980, 274000, 0.1287f}, {111709169, 4080, 492000, 0.38412f}, {440724558, 2280, 460000, 0.01619f}, {242853139, 440, 508000, 0.97748f}, {68600000, 2100, 250000, 0.18112f}, {679833475, 120, 396000, 0.17306f}, {251785083, 620, 164000, 0.04027f}, {16176074, 4020, 346000, 0.56579f}, {1107050038, 1580, 288000, 0.43046f}, {518508030, 4980, 408000, 0.02033f}, {68600000, 3580, 212000, 0.46091f}};

}  // namespace escnas
