/* Streams, events and graphs. */
#include "emulator.h"

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <set>
#include <utility>
#include <vector>

using work_list = std::vector<std::function<void()>>;

struct CUgraph_st {
    int gpu;
    work_list work;
    size_t launches;
};

struct CUgraphExec_st {
    std::shared_ptr<const CUgraph_st> graph;
};

struct CUstream_st {
    int gpu;
    std::deque<std::function<void()>> work;
    size_t done;
    CUgraph_st *capture;
};

struct CUevent_st {
    int gpu;
    CUstream_st *stream;
    size_t end; /* of the stream's work, when it was recorded */
};

namespace emulator {
namespace {

thread_local int captures;
std::set<CUstream_st *> streams;

void run_until(cudaStream_t stream, size_t end) {
    require(streams.count(stream) == 1, "a stream must outlive the waits for it");
    for (; stream->done < end; stream->work.pop_front()) {
        stream->done++;
        stream->work.front()();
    }
}

} // namespace

int gpu_of(cudaStream_t stream) {
    require(stream != nullptr, "the default stream is not emulated");
    return stream ? stream->gpu : 0;
}

bool is_capturing() {
    return captures > 0;
}

void trace(cudaStream_t stream, const char *what, size_t count) {
    static const char *const path = std::getenv("EMULATED_TRACE");
    FILE *file = path != nullptr ? std::fopen(path, "a") : nullptr;
    if (file == nullptr)
        return;
    std::fprintf(file, "%d %s %zu\n", stream->gpu, what, count);
    std::fclose(file);
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
    if (stream->capture != nullptr)
        stream->capture->work.push_back(std::move(work));
    else
        stream->work.push_back(std::move(work));
}

void enqueue_launch(cudaStream_t stream, std::function<void()> work) {
    if (stream->capture != nullptr)
        stream->capture->launches++;
    else
        trace(stream, "launch", 1);
    enqueue(stream, std::move(work));
}

void drain(cudaStream_t stream) {
    require(!is_capturing(), "a thread must not wait while it captures a graph");
    if (stream->work.empty())
        return;
    set_access(stream->gpu, true);
    run_until(stream, stream->done + stream->work.size());
    set_access(stream->gpu, false);
}

bool &is_stuck(int gpu) {
    static bool by_gpu[64];
    return by_gpu[gpu];
}

} // namespace emulator

using namespace emulator;

#define BEGIN                                                                                      \
    call own(__func__);                                                                            \
    if (own.fails)                                                                                 \
    return cudaErrorUnknown

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned /*flags*/) {
    BEGIN;
    *pStream = *streams.insert(new CUstream_st{current_gpu(), {}, 0, nullptr}).first;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int /*priority*/) {
    BEGIN;
    return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    BEGIN;
    return is_stuck(gpu_of(stream)) ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    BEGIN;
    require(!is_stuck(gpu_of(stream)), "this wait would never end");
    trace(stream, "wait", 1);
    drain(stream);
    return cudaSuccess;
}

/* Its work still runs. */
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    BEGIN;
    for (CUstream_st *other : streams)
        if (other->gpu == stream->gpu)
            drain(other);
    streams.erase(stream);
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned /*flags*/) {
    BEGIN;
    *event = new CUevent_st{current_gpu(), nullptr, 0};
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    BEGIN;
    require(event->gpu == gpu_of(stream), "an event must be recorded on its own GPU");
    require(stream->capture == nullptr, "events in graphs are not emulated");
    event->stream = stream;
    event->end = stream->done + stream->work.size();
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    BEGIN;
    require(event->stream != nullptr && event->gpu == gpu_of(stream),
            "only waits for a recorded event of the same GPU are emulated");
    enqueue(stream, [recorded = *event] { run_until(recorded.stream, recorded.end); });
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    BEGIN;
    delete event;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    BEGIN;
    require(stream->capture == nullptr, "a stream captures one graph at a time");
    require(mode == cudaStreamCaptureModeThreadLocal, "a global capture would fail other threads");
    stream->capture = new CUgraph_st{gpu_of(stream), {}, 0};
    captures++;
    return cudaSuccess;
}

/* Even one that fails ends the capture. */
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    call own(__func__);
    require(stream->capture != nullptr && captures-- > 0, "a capture must end in its own thread");
    *pGraph = std::exchange(stream->capture, nullptr);
    trace(stream, "capture", (*pGraph)->launches);
    return own.fails ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    BEGIN;
    *pGraphExec = new CUgraphExec_st{std::make_shared<const CUgraph_st>(*graph)};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    BEGIN;
    require(graphExec->graph->gpu == gpu_of(stream) && gpu_of(stream) == current_gpu(),
            "a graph must go to a stream of its own GPU, which must be the current one");
    trace(stream, "graph", graphExec->graph->launches);
    enqueue(stream, [graph = graphExec->graph] {
        for (const auto &work : graph->work)
            work();
    });
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    BEGIN;
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    BEGIN;
    delete graphExec;
    return cudaSuccess;
}
