package filewatch

import (
	"io/fs"
	"syscall"
)

// changeTime shows a save that put the modification time back, as cp -p does.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
