/// Streams, events and graphs.

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "counts.hpp"
#include "device.hpp"

namespace tenon::test::gpu {
namespace {

struct Recording {
  /// In an order that obeys the graph's edges.
  std::vector<Work> work;
  /// The events that each launch waits for at its start, and records at its end.
  std::vector<CUevent> awaited;
  std::vector<CUevent> recorded;
  bool is_invalidated = false;
};

struct Timeline {
  std::deque<Work> waiting;
  std::int64_t added = 0;
  std::int64_t started = 0;
  /// Streams that have waited for a capturing one share its recording.
  std::shared_ptr<Recording> capture;

  void run_until(std::int64_t count) {
    while (started < count) {
      const Work work = std::move(waiting.front());
      waiting.pop_front();
      ++started;
      work();
    }
  }
};

std::recursive_mutex mutex;
/// The null stream is the default one.
std::map<CUstream, std::shared_ptr<Timeline>> timelines{{nullptr, std::make_shared<Timeline>()}};

}  // namespace

void enqueue(CUstream stream, Work work) {
  const std::scoped_lock lock(mutex);
  Timeline& timeline = *timelines.at(stream);
  if (timeline.capture) return timeline.capture->work.push_back(std::move(work));
  timeline.waiting.push_back(std::move(work));
  ++timeline.added;
}

bool is_capturing(CUstream stream) {
  const std::scoped_lock lock(mutex);
  return timelines.at(stream)->capture != nullptr;
}

}  // namespace tenon::test::gpu

using namespace tenon::test::gpu;

struct CUstream_st {};
struct CUevent_st {
  std::shared_ptr<Timeline> timeline;
  std::int64_t position = 0;
  std::shared_ptr<Recording> capture;
};
struct CUgraph_st {
  std::shared_ptr<const Recording> recording;
};
struct CUgraphExec_st : CUgraph_st {};

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  if (!has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const std::scoped_lock lock(mutex);
  *stream = new CUstream_st;
  timelines[*stream] = std::make_shared<Timeline>();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const std::scoped_lock lock(mutex);
  Timeline& timeline = *timelines.at(stream);
  if (timeline.capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ++tenon_double_calls.waits;
  timeline.run_until(timeline.added);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  const std::scoped_lock lock(mutex);
  CUresult status = CUDA_SUCCESS;
  for (const auto& [stream, timeline] : timelines) {
    if (timeline->capture) timeline->capture->is_invalidated = true;
    if (cuStreamSynchronize(stream) != CUDA_SUCCESS) status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return status;
}

CUresult cuStreamDestroy(CUstream stream) {
  const std::scoped_lock lock(mutex);
  const CUresult status = cuStreamSynchronize(stream);
  timelines.erase(stream);
  delete stream;
  return status;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const std::scoped_lock lock(mutex);
  const std::shared_ptr<Timeline>& timeline = timelines.at(stream);
  *event = {timeline, timeline->added, timeline->capture};
  return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  if (flags != CU_EVENT_RECORD_EXTERNAL) return cuEventRecord(event, stream);
  const std::scoped_lock lock(mutex);
  if (!is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  timelines.at(stream)->capture->recorded.push_back(event);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  const std::scoped_lock lock(mutex);
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    if (!is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
    timelines.at(stream)->capture->awaited.push_back(event);
  } else if (event->capture) {
    timelines.at(stream)->capture = event->capture;
  } else if (is_capturing(stream)) {
    return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  } else if (event->timeline) {
    enqueue(stream, [awaited = *event] { awaited.timeline->run_until(awaited.position); });
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  const std::scoped_lock lock(mutex);
  if (stream == nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  timelines.at(stream)->capture = std::make_shared<Recording>();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const std::scoped_lock lock(mutex);
  const std::shared_ptr<Recording> capture = timelines.at(stream)->capture;
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  for (const auto& [each, timeline] : timelines) {
    if (timeline->capture == capture) timeline->capture = nullptr;
  }
  if (capture->is_invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *graph = new CUgraph_st{capture};
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  if (is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ++tenon_double_calls.graph_launches;
  for (CUevent event : executable->recording->awaited) cuStreamWaitEvent(stream, event, 0);
  enqueue(stream, [recording = executable->recording] {
    for (const Work& work : recording->work) work();
  });
  for (CUevent event : executable->recording->recorded) cuEventRecord(event, stream);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}
