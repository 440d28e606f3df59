//! A local cluster with a real control plane, a stand-in kubelet and aws-sim.
