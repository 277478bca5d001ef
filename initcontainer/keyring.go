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
	if err := writeKeyring(s.DataDir, s.keyring.Keys()); err != nil {
		s.log.Warn("the agent starts with the keyring that it has", "error", err)
	}
}

// writeKeyring is as open as the data directory. An emptyDir is open to all,
// since the agent may run as another user. A directory on the node is not.
func writeKeyring(dataDir string, keys []string) error {
	info, err := os.Stat(dataDir)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o700)
	if info.Mode()&0o002 != 0 {
		mode = fs.ModePerm
	}
	dir := filepath.Join(dataDir, "serf")
	if err = os.Mkdir(dir, mode); err == nil {
		err = os.Chmod(dir, mode)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	content, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, "local.keyring"), content, 0, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode&0o666))
}
