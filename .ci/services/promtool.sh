# The alert rules are tested with the real promtool. conda-forge's prometheus comes without it.
apt_install promtool prometheus
