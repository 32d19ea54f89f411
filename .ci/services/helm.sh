# The chart's test lints and renders it with the real helm.
conda_install kubernetes-helm
