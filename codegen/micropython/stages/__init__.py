"""The viper emitter of each stage."""
