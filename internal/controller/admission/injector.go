package admission

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/webhook"
)

// caPollInterval is short beside the kubelet's own delay in updating a mounted Secret.
const caPollInterval = 2 * time.Second

// reloadingInjector follows the file with Consul's CA, which every injected pod carries.
type reloadingInjector struct {
	values  *config.Values
	log     *slog.Logger
	current atomic.Pointer[webhook.Injector]
	// tried is the file as last read, good or bad, so that each version is reported once.
	tried []byte
}

func newReloadingInjector(values *config.Values, log *slog.Logger) (*reloadingInjector, error) {
	r := &reloadingInjector{values: values, log: log}
	r.tried = r.read()
	return r, r.load()
}

func (r *reloadingInjector) follow(ctx context.Context) {
	file := r.values.Global.TLS.CACert.File
	if file == "" {
		return
	}
	wait.UntilWithContext(ctx, func(context.Context) {
		contents := r.read()
		if bytes.Equal(contents, r.tried) {
			return
		}
		r.tried = contents
		if err := r.load(); err != nil {
			r.log.Error("Consul's CA changed and is unusable; pods keep getting the last good one", "file", file, "error", err)
			return
		}
		r.log.Info("Consul's CA changed; new pods get the new one", "file", file)
	}, caPollInterval)
}

// read returns nothing for a file that cannot be read; load then says why.
func (r *reloadingInjector) read() []byte {
	contents, _ := os.ReadFile(r.values.Global.TLS.CACert.File)
	return contents
}

func (r *reloadingInjector) load() error {
	injector, err := webhook.New(r.values)
	if err != nil {
		return err
	}
	r.current.Store(injector)
	return nil
}
