"""The controller: turns reports and labels into SuperPods and HyperNodes."""
