//go:build !linux

package file

import "io/fs"

func changeTime(fs.FileInfo) int64 { return 0 }
