// Package controller wires legate's features into `legate controller`.
package controller

import "github.com/legate-k8s/legate/internal/controller/daemon"

var serveStatus = daemon.ServeStatus
