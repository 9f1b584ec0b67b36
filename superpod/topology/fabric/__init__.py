"""Works out the UB domains of one SuperPod, the state of their links, and their faults."""
