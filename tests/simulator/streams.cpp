// The driver's streams, events and graphs.
#include <deque>
#include <memory>
#include <set>

#include "call.h"
#include "fibers.h"

using namespace simulator;

struct CUgraph_st {
    std::vector<Work> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
    bool blocking = false; // it and the default stream wait for each other
    std::deque<Work> queue;
    long done = 0;
    std::unique_ptr<CUgraph_st> capture;
    bool capture_broken = false;
};

struct CUevent_st {
    CUstream stream = nullptr;
    long position = 0;
    bool captured = false;
};

namespace {

// Destroyed streams stay allocated, since events may still name them.
auto &all_streams = *new std::deque<CUstream_st>(1);
const CUstream default_stream = &all_streams.front();
auto &living = *new std::set<CUstream>{default_stream};

CUstream find(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return default_stream;
    if (!living.count(stream))
        fail("stream %p does not exist, or no longer", static_cast<void *>(stream));
    return stream;
}

void advance(CUstream stream, long position) {
    while (stream->done < position) {
        const Work work = std::move(stream->queue.front());
        stream->queue.pop_front();
        stream->done++;
        work();
    }
}

long end_of(CUstream stream) {
    return stream->done + static_cast<long>(stream->queue.size());
}

bool is_entangled(CUstream stream) {
    for (CUstream other : living)
        if (stream == default_stream && other->blocking && other->capture)
            return true;
    return false;
}

void order_with_default(CUstream stream) {
    for (CUstream other : living)
        if (stream == default_stream ? other->blocking
                                     : stream->blocking && other == default_stream)
            advance(other, end_of(other));
}

} // namespace

CUresult simulator::enqueue(CUstream stream, Work work) {
    stream = find(stream);
    if (is_entangled(stream) && break_captures())
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (stream->capture) {
        stream->capture->work.push_back(std::move(work));
    } else {
        order_with_default(stream);
        stream->queue.push_back(std::move(work));
    }
    return CUDA_SUCCESS;
}

CUresult simulator::finish(CUstream stream) {
    stream = find(stream);
    if (stream->capture && break_captures())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    order_with_default(stream);
    advance(stream, end_of(stream));
    return CUDA_SUCCESS;
}

// The newest stream goes first, which is the wrong order unless it was told to wait.
void simulator::finish_all() {
    for (auto stream = all_streams.rbegin(); stream != all_streams.rend(); ++stream)
        advance(&*stream, end_of(&*stream));
}

bool simulator::break_captures() {
    bool any = false;
    for (CUstream stream : living)
        any |= stream->capture_broken = stream->capture != nullptr;
    return any;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(context);
    *stream = &all_streams.emplace_back();
    (*stream)->blocking = !(flags & CU_STREAM_NON_BLOCKING);
    living.insert(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(nothing);
    return living.erase(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    ENTER(context);
    *id = reinterpret_cast<uintptr_t>(find(stream)); // no stream's memory is ever reused
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(context);
    return finish(stream);
}

CUresult cuCtxSynchronize() {
    ENTER(nothing);
    finish_all();
    return break_captures() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    ENTER(context);
    *event = new CUevent_st;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(nothing);
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(context);
    const CUresult result = enqueue(stream, [] {});
    *event = {find(stream), end_of(find(stream)), find(stream)->capture != nullptr};
    return result;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(no_capture);
    if (event->stream)
        advance(event->stream, event->position);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    ENTER(context);
    if (!event->stream)
        return CUDA_SUCCESS;
    if (event->captured != (find(stream)->capture != nullptr) && break_captures())
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    return enqueue(stream, [mark = *event] { advance(mark.stream, mark.position); });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(nothing);
    std::swap(*mode, this_thread().capture_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER(context);
    if (is_entangled(find(stream)))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status =
        find(stream)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    ENTER(context);
    if (find(stream) == default_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream->capture = std::make_unique<CUgraph_st>();
    stream->capture_broken = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER(context);
    auto capture = std::move(find(stream)->capture);
    *graph = find(stream)->capture_broken ? nullptr : capture.release();
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph, unsigned long long) {
    ENTER(context);
    *runnable = new CUgraphExec_st{*graph};
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
    ENTER(context);
    return enqueue(stream, [graph = runnable->work] {
        for (const Work &work : graph)
            work();
    });
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER(nothing);
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
    ENTER(nothing);
    delete runnable;
    return CUDA_SUCCESS;
}
