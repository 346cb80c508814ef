"""One module for each thing that is read on a node: the kubelet, its files and sysfs."""
