# shellcheck shell=bash disable=SC2034,SC2154
wharfie deploy guests/thumbnails
cp "$ROOT/docs/operations/dashboard.png" photo.jpg
echo 'a film' >video.mp4
