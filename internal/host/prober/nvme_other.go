//go:build !linux

package prober

import "errors"

func readHealthLog(string) (*healthLog, error) { return nil, errors.ErrUnsupported }
