package main

import (
	"github.com/legate-k8s/legate/internal/controller/admission"
	"github.com/legate-k8s/legate/internal/controller/daemon"
)

var (
	newWebhookCommand = admission.NewCommand
	useServerLog      = daemon.UseLog
)
