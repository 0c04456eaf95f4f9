"""Operations that answer a question about a dataset instead of making a new one."""
