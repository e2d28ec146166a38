// Stream capture and CUDA graphs, for one stream's linear work.
#include <utility>

#include "device.h"
#include "report.h"
#include "streams.h"

using namespace convoy::simulator;

namespace {

using Graphs = Handles<cudaGraph_t, Graph>;
using Executables = Handles<cudaGraphExec_t, Graph>;

}  // namespace

CONVOY_EXPORT cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                                 cudaStreamCaptureMode /*mode*/) {
  return in_context([&] {
    Stream& queue = stream_for(stream, "cudaStreamBeginCapture");
    if (queue.capture) fail("cudaStreamBeginCapture on a stream that is capturing");
    queue.capture.emplace();
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return in_context([&] {
    const std::optional<Graph> captured =
        std::exchange(stream_for(stream, "cudaStreamEndCapture").capture, std::nullopt);
    if (!captured) fail("cudaStreamEndCapture on a stream that is not capturing");
    *pGraph = the<Graphs>().add(std::make_shared<Graph>(*captured));
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec,
                                                        cudaGraph_t graph,
                                                        unsigned long long /*flags*/) {
  return in_context([&] {
    const Graph& work = *the<Graphs>().at(graph, "cudaGraphInstantiateWithFlags");
    *pGraphExec = the<Executables>().add(std::make_shared<Graph>(work));
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return in_context([&] {
    ++the<Report>().graph_launches;
    Stream& queue = stream_for(stream, "cudaGraphLaunch");
    for (const auto& [work, kind] : *the<Executables>().at(graphExec, "cudaGraphLaunch")) {
      enqueue(queue, work, kind);
    }
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return in_context([&] {
    the<Graphs>().remove(graph, "cudaGraphDestroy");
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return in_context([&] {
    the<Executables>().remove(graphExec, "cudaGraphExecDestroy");
    return cudaSuccess;
  });
}
