# Removes the private copy $1 when biu says so, or has died. In that case biu's commands are still
# being ended, and get a moment for that.
read -r _ || sleep 0.4

# To a scan, the copy is gone at once.
gone=$1.gone
mv "$1" "$gone" || gone=$1
rm -rf "$gone" || { chmod -R u+rwx "$gone"; sleep 0.3; rm -rf "$gone"; }

# These stay unless they are empty.
worktrees=${1%/*}
rmdir "$worktrees" && rmdir "${worktrees%/*}"
