"""The admission webhook that sends new pods to our scheduler. The chart's match conditions choose the pods."""
