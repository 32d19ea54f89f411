# shellcheck shell=bash
# Chromium, for the console's test.
apt_install chromium chromium
