package daemon

import (
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/legate-k8s/legate/internal/config"
)

// UseLog makes the log that the values ask for, and sends the libraries' logs to it.
func UseLog(out io.Writer, global *config.Global) *slog.Logger {
	var level slog.Level
	if level.UnmarshalText([]byte(global.LogLevel)) != nil {
		level = slog.LevelDebug // Consul's "trace".
	}
	var handler slog.Handler = slog.NewTextHandler(out, &slog.HandlerOptions{Level: level})
	if global.LogJSON {
		handler = slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
	}
	log := slog.New(handler)
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	ctrllog.SetLogger(logr.FromSlogHandler(handler))
	return log
}
