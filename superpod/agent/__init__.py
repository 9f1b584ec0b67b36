"""The agent reports what one node's UBS Engine says, as a MatrixMetric."""
