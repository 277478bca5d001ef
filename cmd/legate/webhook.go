package main

import "github.com/legate-k8s/legate/internal/controller/admission"

var newWebhookCommand = admission.NewCommand
