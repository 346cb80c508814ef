"""One module for each thing that is read: the kubelet, sysfs, files and the API server."""
