// The cluster layer: work-groups that run side by side read each other's local memory.
#pragma once

#include <dpreduce/work_group.hpp>

namespace dpreduce {

// Every item of the cluster must call it. Then peer_state(local, rank, item) is what that item of
// that work-group offered, and `local` must last until the cluster has met again.
template <class Op>
DPREDUCE_INLINE void offer_to_cluster(const StateOf<Op>& state, bool offers,
                                      LocalStates<Op>& local) {
  if (offers) local.put(target::item(), state);
  target::cluster_arrive();
  target::cluster_wait();
}

template <class Op>
DPREDUCE_INLINE StateOf<Op> peer_state(const LocalStates<Op>& local, u32 rank, u32 item) {
  return target::in_peer(&local, rank)->get(item);
}

}  // namespace dpreduce
