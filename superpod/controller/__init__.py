"""The controller, which turns reports and labels into SuperPods, HyperNodes and taints.

`plan` has one module for each kind of object that follows from a SuperPod's members, and `writer`
sends what they plan. Nodes are written at a pace of their own, by `node_writer`.
"""
