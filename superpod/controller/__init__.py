"""The controller, which turns reports and labels into SuperPods, HyperNodes and Node labels.

`plan` has one module for each kind of object that follows from a SuperPod's members, and `writer`
sends what they plan. An output with a pace of its own, such as `node_labels`, is a task that the
`reconciler` starts.
"""
