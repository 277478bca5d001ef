package initcontainer

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// seedKeyring gives the agent both keys of a rotation, which its config has no
// way to hold. It also replaces a keyring that outlived a rotation on a node's
// disk. Without it the agent still has the primary key, so a failure is no stop.
func (s *session) seedKeyring() {
	if s.DataDir == "" || s.keyring.Primary == "" {
		return
	}
	if err := writeKeyring(filepath.Join(s.DataDir, "serf"), s.keyring.Keys()); err != nil {
		s.log.Warn("the agent starts with the keyring that it has", "error", err)
	}
}

// writeKeyring leaves both writable by all, because the agent runs as another user and keeps them up to date.
func writeKeyring(dir string, keys []string) error {
	err := os.Mkdir(dir, dirMode)
	if err == nil {
		err = os.Chmod(dir, fs.ModePerm)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	content, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, "local.keyring"), content, 0, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o666))
}
