package initcontainer

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// A pod's containers may each run as another user, so the files are readable
// by all. Which containers mount the volume decides who sees them.
const (
	fileMode = 0o644
	dirMode  = 0o755
)

// readFiles reads what it can before any login, so that bad input costs no token.
func (s *session) readFiles() (err error) {
	if s.GossipKeyFile != "" {
		if s.keyring.Primary, err = consul.ReadCredential(s.GossipKeyFile, consul.ParseGossipKey); err != nil {
			return fmt.Errorf("reading the gossip key: %w", err)
		}
	}
	if s.AuthMethod != "" {
		// A missing or damaged file only means a new login.
		s.savedToken, _ = consul.ReadToken(s.TokenFile)
	}
	return nil
}

type file struct{ path, content string }

func (s *session) files() ([]file, error) {
	var files []file
	if s.ConfigDir != "" {
		config, err := s.configJSON()
		if err != nil {
			return nil, err
		}
		// An agent loads its files in the order of their names, and the last one wins.
		for i, extra := range s.AgentConfig {
			files = append(files, file{filepath.Join(s.ConfigDir, fmt.Sprintf("extra-config-%02d.json", i)), extra})
		}
		files = append(files,
			file{filepath.Join(s.ConfigDir, contract.CAFileName), s.ca},
			file{filepath.Join(s.ConfigDir, contract.ConfigFileName), string(config) + "\n"})
	}
	if s.TokenFile != "" {
		files = append(files,
			file{filepath.Join(filepath.Dir(s.TokenFile), contract.CAFileName), s.connectCA + s.ca},
			file{s.TokenFile, s.token})
	}
	return files, nil
}

// writeFiles stages every file before it puts any in place, the token last.
func (s *session) writeFiles() error {
	files, err := s.files()
	if err != nil {
		return err
	}
	var staged []*renameio.PendingFile
	defer func() {
		for _, pending := range staged {
			_ = pending.Cleanup()
		}
	}()
	for _, file := range files {
		if file.content == "" {
			continue
		}
		pending, err := stage(file.path)
		if err == nil {
			staged = append(staged, pending)
			_, err = pending.WriteString(file.content)
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w. Mount a writable volume there", file.path, err)
		}
	}
	for _, pending := range staged {
		if err := pending.CloseAtomicallyReplace(); err != nil {
			return fmt.Errorf("putting a file in place: %w", err)
		}
	}
	return nil
}

func stage(path string) (*renameio.PendingFile, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return nil, err
	}
	return renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(fileMode))
}
