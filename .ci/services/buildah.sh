# shellcheck shell=bash
# buildah, for the image's test, which needs root for its chroot.
apt_install buildah buildah
export RATCHET_TEST_BUILDAH="${privileged[*]} buildah"
